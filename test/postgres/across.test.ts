/** Two copies of the built command on one schema. What begins on one is carried on through the other. */
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { CONSOLE_AGENT, serveWithConsole } from '../support/console.js';
import { newDatabase } from '../support/database.js';
import { folder } from '../support/files.js';
import { call, startModel } from '../support/model.js';
import { officialClient } from '../support/official-clients.js';
import { message, resultText, stateOf, statusText } from '../support/rpc.js';

/** `start` is given the flags that name the schema. */
async function two<T extends { output: { stderr: string } }>(
  start: (args: string[]) => Promise<T>,
) {
  const { databaseUrl, databaseSchema } = newDatabase();
  const urlFile = join(folder({ url: databaseUrl }), 'url');
  const args = ['--database-url-file', urlFile, '--database-schema', databaseSchema];
  const [a, b] = [await start(args), await start(args)];
  await expect.poll(() => a.output.stderr).toContain('"others":1');
  return { a, b };
}

const twoOf = (agent: string, ...more: string[]) =>
  two((args) => troupeServe([agent, ...args, ...more]));

test("a replica's console says what a task on another waits for, and acts on it", async () => {
  const { a, b } = await two((args) => serveWithConsole([...args, '--max-concurrency', '1']));
  const view = (id: string) => b.read('task', { task: id });
  const holder = await a.start('hold', { contextId: 'c' });
  const queued = await a.start('ask Which?', { contextId: 'c' });
  await b.start('hold');
  const homeless = await a.start('say hi');

  expect((await b.read('overview')).live.others).toBe(1);
  expect((await view(holder.id)).wait).toBeUndefined();
  expect((await view(homeless.id)).wait).toEqual({ for: 'replica' });
  expect((await view(queued.id)).wait).toMatchObject({
    for: 'task',
    first: { taskId: holder.id },
    session: 'running',
  });

  expect((await b.act('cancel', { id: holder.id })).status).toBe(200);
  await expect.poll(async () => (await view(queued.id)).wait?.for).toBe('caller');
  await b.act('send', { message: message('say that', { taskId: queued.id }) });
  expect(resultText(await a.reaches(queued.id, 'completed'))).toBe('that');
});

test("a replica's console names the replica that has a task, and the sessions of the others", async () => {
  const { a, b } = await two(serveWithConsole);
  const overviews = await Promise.all([a.read('overview'), b.read('overview')]);
  const [first, second] = overviews.map(({ live }) => live.replica);
  expect(overviews).toMatchObject([{ hasReplicas: true }, { hasReplicas: true }]);
  expect(first).not.toBe(second);
  const [there, here, done] = [await a.start('hold'), await b.start('hold'), await a.send('done')];
  const replicaOf = async ({ id }) => (await b.read('task', { task: id })).replica;
  expect(await Promise.all([there, here, done].map(replicaOf))).toEqual([first, second, undefined]);
  expect(await b.read('sessions')).toMatchObject({
    sessions: [{ holder: { taskId: here.id } }],
    elsewhere: [{ replica: first, state: 'running', holder: { taskId: there.id } }],
  });
});

test('gRPC and REST on one replica follow, answer and cancel what began on another', async () => {
  const { a, b } = await twoOf(CONSOLE_AGENT, '--grpc-port', '0');
  for (const binding of ['GRPC', 'HTTP+JSON'] as const) {
    const client = await officialClient(binding, b.url);
    const asked = await a.send('ask Which?');
    const { task } = await client.send({ message: message('say that', { taskId: asked.id }) });
    expect(resultText(task)).toBe('that');

    const { id } = await a.start('hold');
    const states: string[] = [];
    for await (const event of client.subscribe({ id })) {
      if (event.task) await client.cancel({ id });
      states.push(stateOf(event.task ?? event.statusUpdate));
    }
    expect([states[0], states.at(-1)]).toEqual(['working', 'canceled']);
  }
});

test('a pause runs out once, though the replica that made it has gone', async () => {
  const { a, b } = await twoOf(CONSOLE_AGENT, '--pause-timeout', '3s');
  const { id } = await a.send('ask Which?');
  await a.kill('SIGKILL');
  expect(statusText(await b.reaches(id, 'failed'))).toContain('--pause-timeout');
  const events = await (await b.subscribe(id, '1')).all();
  const states = events.map(({ result }) => stateOf(result.statusUpdate));
  expect(states).toEqual(['working', 'input_required', 'failed']);
});

test('a large file that one replica stored in a session is whole on another', async () => {
  const source = `export default {
    description: 'Keeps a file',
    async run({ message, sessionArtifacts, state, artifact }) {
      const [{ raw }] = message.parts;
      if (raw) return void (state.id = (await sessionArtifacts.store(Buffer.from(raw, 'base64'))).id);
      const bytes = Buffer.from(await sessionArtifacts.load(state.id));
      await artifact({ name: 'kept', parts: [{ raw: bytes.toString('base64') }] });
    },
  };`;
  const { a, b } = await twoOf(join(folder({ 'agent.mjs': source }), 'agent.mjs'));
  const raw = randomBytes(11_000_000).toString('base64');
  expect(stateOf(await a.send('', { contextId: 'c', parts: [{ raw }] }))).toBe('completed');
  const { id } = await b.send('give it back', { contextId: 'c' });
  expect((await a.get(id)).artifacts[0].parts[0].raw === raw).toBe(true);
});

test("a profile's approval and history go from one replica to another", async () => {
  const model = await startModel([call('pay'), 'Paid.', 'You paid.']);
  const files = folder({
    'tools.mjs': `export const pay = {
      description: 'Pays', inputSchema: { type: 'object' }, execute: () => 'paid by ' + process.pid };`,
    'profiles.yaml': JSON.stringify({
      profiles: {
        payer: {
          description: 'Pays',
          model: 'openai-compatible:m',
          base_url: model.baseUrl,
          resumable: true,
          history: true,
          tools: './tools.mjs',
          approve: ['pay'],
        },
      },
      export: ['payer'],
    }),
  });
  const { a, b } = await twoOf(join(files, 'profiles.yaml'));
  const { id, contextId } = await a.send('Pay.');
  await a.kill('SIGTERM');
  expect(resultText(await b.send('yes', { taskId: id }))).toBe('Paid.');
  await b.send('And?', { contextId });
  expect(model.sent()).toEqual([
    'user: Pay.',
    'assistant: pay({})',
    `tool: paid by ${b.child.pid}`,
    'assistant: Paid.',
    'user: And?',
  ]);
});
