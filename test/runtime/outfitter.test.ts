import { expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

const KEY = 'outfitter-task/v1';
const URI = 'https://github.com/ai-outfitter/channels/a2a-extensions/outfitter-task/v1';
const elsewhere = (taskId: string) => ({
  agentInterface: 'https://other.test/a2a',
  protocolBinding: 'JSONRPC',
  protocolVersion: '1.0',
  taskId,
});
const claiming = (payload: unknown, fields = {}) => ({
  messageId: 'm',
  metadata: { [KEY]: payload },
  ...fields,
});

test('lineage is stored, shown to the agent, and completed by the server', async () => {
  const server = await startServer((turn) => turn.lineage, { auth: TWO_CALLERS });
  const links = {
    ticketRunId: 'run-1',
    parent: elsewhere('p'),
    retryOf: elsewhere('r'),
    supersedes: elsewhere('s'),
    policyDigest: `sha256:${'a'.repeat(64)}`,
    evidence: ['e1'],
  };
  const task = await server.send('x', claiming({ ...links, task: elsewhere('forged') }));
  expect(task.metadata[KEY]).toEqual({
    ...links,
    task: expect.objectContaining({ taskId: task.id }),
    idempotency: { messageId: 'm', scope: 'user:alice' },
  });
  expect(task.artifacts[0].parts[0].data).toEqual(task.metadata[KEY]);
});

test('a task shows its lineage only if the extension is in use', async () => {
  const server = await startServer(() => {});
  expect((await server.send('x')).metadata).toBeUndefined();
  expect((await server.send('x', { extensions: [URI] })).metadata[KEY]).toHaveProperty('task');
});

test('evidence grows from the agent and from follow-ups, across a restart; the rest is not theirs', async () => {
  const stateDir = newStateDir();
  const agent = (turn) => {
    turn.addEvidence(`from ${turn.text}`);
    turn.setMetadata({ [KEY]: { ticketRunId: 'hijacked', evidence: ['set'] } });
    return turn.inputRequired('?');
  };
  const server = await startServer(agent, { stateDir });
  const { id } = await server.send('one', claiming({ ticketRunId: 'run', evidence: ['given'] }));
  await server.close();
  const followUp = claiming({ evidence: ['later'] }, { messageId: 'm2', taskId: id });
  const task = await (await startServer(agent, { stateDir })).send('two', followUp);
  expect(task.metadata[KEY]).toMatchObject({
    ticketRunId: 'run',
    evidence: ['given', 'from one', 'set', 'later', 'from two'],
    idempotency: { messageId: 'm' },
  });
});

test.each([
  ['text', ''],
  [{ ticketRunId: '' }, '.ticketRunId'],
  [{ surprise: 1 }, '.surprise'],
  [{ policyDigest: 'md5:1' }, '.policyDigest'],
  [{ evidence: ['a', 1] }, '.evidence[1]'],
  [{ parent: { ...elsewhere('p'), agentInterface: 'not a uri' } }, '.parent.agentInterface'],
  [{ retryOf: { ...elsewhere('p'), taskId: undefined } }, '.retryOf.taskId'],
  [{ idempotency: { messageId: 'another' } }, '.idempotency.messageId'],
  [{ idempotency: { messageId: 'm', scope: 'user:bob' } }, '.idempotency.scope'],
])('the payload %j is refused with its path, and makes no task', async (payload, path) => {
  const server = await startServer(() => {}, { auth: TWO_CALLERS });
  const { error } = await server.trySend('x', claiming(payload));
  expect([error.code, error.data[1].fieldViolations[0].field]).toEqual([
    -32602,
    `message.metadata.${KEY}${path}`,
  ]);
  expect((await server.list()).totalSize).toBe(0);
});

test("an agent's own required extension must be named", async () => {
  const server = await startServer({
    description: 'd',
    extensions: [{ uri: 'urn:x', required: true }],
    run() {},
  });
  expect((await server.trySend('x')).error.code).toBe(-32008);
  expect((await server.trySend('x', { extensions: ['urn:x'] })).error).toBeUndefined();
});
