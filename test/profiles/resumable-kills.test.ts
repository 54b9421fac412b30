import { join } from 'node:path';
import { expect, test } from 'vitest';
import { deferred } from '../../runtime/deferred.js';
import { troupeServe } from '../support/command.js';
import { folder, newStateDir } from '../support/files.js';
import { overHttp } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { resultText, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const PLACES = ['model 1', 'tool', 'model 2', 'worker begins', 'worker works', 'model 3'];

test.each(PLACES)('a coordinator that is killed at %s repeats no finished work', async (place) => {
  const reached: string[] = [];
  const killed = deferred<void>();
  /** Holds the work until the coordinator is dead, the first time that it gets to the place. */
  async function passing(here: string) {
    const isFirst = !reached.includes(here);
    reached.push(here);
    if (here === place && isFirst) await server.kill('SIGKILL').then(() => killed.resolve());
  }

  const reply = async ({ messages }) => {
    const number = messages.filter(({ role }) => role === 'assistant').length + 1;
    await passing(`model ${number}`);
    return [call('charge'), call('worker', { task: 'Ship it' }), messages.at(-1).content][
      number - 1
    ];
  };
  const model = await startModel(Array(4).fill(reply));
  const { url } = await overHttp({
    tools: (mcp) =>
      mcp.registerTool('charge', {}, () => passing('tool').then(() => ({ content: [] }))),
  });
  const isAsleep = () =>
    expect.poll(async () => statusText(await server.get(id))).toContain('Waiting');
  async function work() {
    await passing('worker begins');
    if (place === 'worker works') await isAsleep();
    await passing('worker works');
    return 'Shipped.';
  }
  const worker = await startServer(work);
  const profile = `
    profiles:
      coordinator:
        description: Coordinates
        resumable: true
        model: openai-compatible:m
        base_url: ${model.baseUrl}
        mcp: { shop: { url: '${url}', token_env: MCP_TOKEN } }
        subagents: [worker]
      worker:
        description: Ships
        a2a: { endpoint: '${worker.url}', auth: { scheme: bearer, token_env: TROUPE_SECRET } }
    export: [coordinator]`;
  const file = join(folder({ 'troupe.yaml': profile }), 'troupe.yaml');
  const args = [file, '--state-dir', newStateDir()];

  const server = await troupeServe(args);
  const { id } = await server.start('go');
  await killed.promise;
  const next = await troupeServe(args);
  if (place === 'tool') {
    await next.reaches(id, 'input_required');
    await next.start('no', { taskId: id });
  }
  expect(resultText(await next.reaches(id, 'completed'))).toBe('Shipped.');
  const cutOff = place.startsWith('model') ? [place] : [];
  expect(reached.toSorted()).toEqual([...PLACES, ...cutOff].toSorted());
});
