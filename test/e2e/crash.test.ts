import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ListTasksRequest, SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk';
import {
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
} from '@a2a-js/sdk/client';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { message, resultText, SECRET, stateOf, statusText } from '../support/rpc.js';

const AGENT = `import { appendFileSync } from 'node:fs';
import { defineAgent } from 'a2a-troupe';
export const clerk = defineAgent({ description: 'Keeps a tally', async run(turn) {
  appendFileSync('effects', turn.text + '\\n');
  await turn.write(turn.text);
  if (turn.text === 'ask') return turn.inputRequired('How much?', 'asked');
  if (turn.text === 'hang') await new Promise(() => {});
  turn.state.visits = Number(turn.state.visits ?? 0) + 1;
  return \`visit \${turn.state.visits}\${turn.memo ? ', as asked' : ''}\`;
} });`;

async function serveWithOfficialClient(cwd: string) {
  const server = await troupeServe(['agent.ts', '--state-dir', './state'], { cwd });
  const fetchImpl: typeof fetch = (url, init) =>
    fetch(url, {
      ...init,
      headers: { ...(init?.headers as object), authorization: `Bearer ${SECRET}` },
    });
  const client = await new ClientFactory({
    transports: [new JsonRpcTransportFactory({ fetchImpl })],
    cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
  }).createFromUrl(server.url);
  const requestOf = (text: string, fields = {}, configuration = {}) =>
    SendMessageRequest.fromJSON({
      message: message(text, { messageId: text, contextId: 'c', ...fields }),
      configuration,
    });
  return {
    client,
    kill: () => server.kill('SIGKILL'),
    stream: (text: string) => client.sendMessageStream(requestOf(text)),
    send: async (text: string, fields = {}, configuration = {}): Promise<any> =>
      Task.toJSON((await client.sendMessage(requestOf(text, fields, configuration))) as Task),
    get: async (id: string): Promise<any> => Task.toJSON(await client.getTask({ id, tenant: '' })),
  };
}

test('after kill -9, the official client finds everything it was told, and nothing ran twice', async () => {
  const cwd = folder({ 'agent.ts': AGENT });
  const first = await serveWithOfficialClient(cwd);
  const done = await first.send('hello');
  const paused = await first.send('ask');
  let heard;
  for await (const event of first.stream('hang')) {
    heard = (StreamResponse.toJSON(event) as any).artifactUpdate;
    if (heard) break;
  }
  const queued = await first.send('queued', {}, { returnImmediately: true });
  expect([done, paused, queued].map(stateOf)).toEqual(['completed', 'input_required', 'submitted']);
  expect((await first.kill()).signal).toBe('SIGKILL');

  const second = await serveWithOfficialClient(cwd);
  expect([await second.get(done.id), await second.get(paused.id)]).toEqual([done, paused]);
  const interrupted = [await second.get(heard.taskId), await second.get(queued.id)];
  for (const task of interrupted) {
    expect([stateOf(task), statusText(task)]).toEqual([
      'failed',
      expect.stringContaining('interrupted'),
    ]);
    expect(task.metadata.kedi_interruption).toEqual({
      reason: 'server_interrupted',
      previous_boot_id: expect.any(String),
      detected_at: expect.stringMatching(/^\d{4}-.*Z$/),
    });
  }
  expect(interrupted[0].artifacts).toEqual([heard.artifact]);
  expect([await second.send('hello'), await second.send('hang')]).toEqual([done, interrupted[0]]);
  expect(resultText(await second.send('five', { taskId: paused.id }))).toBe(
    'ask|visit 2, as asked',
  );
  await second.kill();

  const third = await serveWithOfficialClient(cwd);
  expect(await third.get(queued.id)).toEqual(interrupted[1]);
  expect((await third.client.listTasks(ListTasksRequest.fromJSON({}))).totalSize).toBe(4);
  await expect(third.get('unknown')).rejects.toMatchObject({ name: 'TaskNotFoundError' });
  expect(readFileSync(join(cwd, 'effects'), 'utf8')).toBe('hello\nask\nhang\nfive\n');
});
