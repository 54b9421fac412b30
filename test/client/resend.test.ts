import { expect, test } from 'vitest';
import { IDEMPOTENT_SEND_URI } from '../../machines/protocol/extensions.js';
import { newStateDir } from '../support/files.js';
import { type Asked, cuttingProxy, scriptedPeer, taskIn } from '../support/peers.js';
import { puppet } from '../support/puppet.js';
import { failureOf, remoteAt, stateRecorder } from '../support/remote.js';
import { freePort, startServer } from '../support/server.js';

type Answer = (asked: Asked) => unknown;

const resend = true;
const dedupes = () => ({ capabilities: { extensions: [{ uri: IDEMPOTENT_SEND_URI }] } });

const status =
  (code: number, headers = {}): Answer =>
  ({ response }) =>
    response.writeHead(code, headers).end();
const refusal =
  (code: number, reason: string, http?: number, metadata?: object): Answer =>
  (asked) =>
    asked.error({ code, message: 'no', data: [{ reason, metadata }] }, http);
const DROP: Answer = ({ response }) => response.destroy();
const BUSY = refusal(-32603, 'NOT_ACCEPTING_WORK', 503);
const DONE: Answer = (asked) => asked.result({ task: taskIn('completed', 'done') });

/** Gives these answers in turn, and then the last one for ever. */
const inTurn =
  (...answers: Answer[]): Answer =>
  (asked) =>
    (answers.length > 1 ? answers.shift()! : answers[0]!)(asked);

test.each([true, false])(
  'with dedupe %s, the card says whether a resend is safe',
  async (dedupe) => {
    const { capabilities } = await remoteAt(
      (await startServer(() => '', { dedupe })).url,
    ).getCard();
    expect(capabilities.extensions!.some(({ uri }) => uri === IDEMPOTENT_SEND_URI)).toBe(dedupe);
  },
);

test('after a refusal where nothing ran, any agent gets the same message again', async () => {
  const peer = await scriptedPeer(inTurn(status(429), BUSY, DONE));
  expect((await remoteAt(peer.url, { resend }).invoke('go')).text).toBe('done');
  expect(peer.asked.map(({ params }) => params)).toEqual(Array(3).fill(peer.asked[0]!.params));
});

test('a resend waits for Retry-After', async () => {
  const times: number[] = [];
  const answer = inTurn(status(429, { 'retry-after': '1' }), DONE);
  const peer = await scriptedPeer((asked) => (times.push(performance.now()), answer(asked)));
  await remoteAt(peer.url, { resend }).startTask('go');
  expect(times[1]! - times[0]!).toBeGreaterThan(1000);
});

test.each([
  ['a dropped connection', DROP],
  ["a gateway's 503", status(503)],
  ['HTTP 500', status(500)],
])('after %s, only an agent that dedupes gets it again', async (_, mishap) => {
  const plain = await scriptedPeer(inTurn(mishap, DONE));
  const error = await failureOf(remoteAt(plain.url, { resend }).invoke('go'));
  expect([error.name, plain.asked.length]).toEqual(['A2AAmbiguousSendError', 1]);

  const safe = await scriptedPeer(inTurn(mishap, DONE), dedupes());
  expect((await remoteAt(safe.url, { resend }).invoke('go')).text).toBe('done');
  expect(safe.asked[1]!.params).toEqual(safe.asked[0]!.params);
});

test.each([
  ['resend is off', false, DROP],
  ['the refusal is final', true, refusal(-32602, 'INVALID_PARAMS')],
  ['the error names its task', true, refusal(-32603, 'INTERNAL', 500, { taskId: 't1' })],
])('nothing is sent again if %s', async (_, resend, mishap) => {
  const peer = await scriptedPeer(inTurn(mishap, DONE), dedupes());
  await failureOf(remoteAt(peer.url, { resend }).invoke('go'));
  expect(peer.asked).toHaveLength(1);
});

test('an agent that comes back without dedupe does not get the message again', async () => {
  const card = dedupes();
  const peer = await scriptedPeer(
    (asked) => ((card.capabilities.extensions = []), DROP(asked)),
    card,
  );
  const error = await failureOf(remoteAt(peer.url, { resend }).invoke('go'));
  expect([error.name, peer.asked.length]).toEqual(['A2AAmbiguousSendError', 1]);
});

test.each([
  ['a final refusal', status(401), 'A2AAuthError'],
  ['refusals until the timeout', status(429, { 'retry-after': '60' }), 'A2ATaskTimeoutError'],
])('once a send was ambiguous, %s cannot say that nothing ran', async (_, later, cause) => {
  const peer = await scriptedPeer(inTurn(DROP, later), dedupes());
  const error = await failureOf(remoteAt(peer.url, { resend }).invoke('go', { timeoutMs: 3000 }));
  const { messageId } = peer.asked[1]!.params.message;
  expect(error).toMatchObject({ name: 'A2AAmbiguousSendError', messageId, cause: { name: cause } });
  expect(error.message).not.toContain('nothing');
});

test('refusals until the timeout say that nothing ran, and why', async () => {
  const peer = await scriptedPeer(status(429, { 'retry-after': '60' }));
  const error = await failureOf(remoteAt(peer.url, { resend }).invoke('go', { timeoutMs: 2000 }));
  expect(error.name).toBe('A2ATaskTimeoutError');
  expect(error.message).toMatch(/nothing ran.*HTTP 429/);
});

test('a read that waits out an outage ends at the timeout too', async () => {
  const remote = remoteAt(`http://127.0.0.1:${await freePort()}`, { resend, taskTimeoutMs: 1500 });
  expect((await failureOf(remote.getTask('t1'))).name).toBe('A2ATaskTimeoutError');
});

/** Asks two questions, and returns the answers. */
function asksTwice(turn) {
  const answers = (turn.state.answers = [...(turn.state.answers ?? []), turn.text]).slice(1);
  return answers.length < 2 ? turn.inputRequired(`question ${answers.length + 1}`) : answers.join();
}

test('every kind of call waits for a server that is down when the card is first read', async () => {
  const options = { port: await freePort(), stateDir: newStateDir() };
  const agent = (turn) => (turn.contextId === 'asks' ? asksTwice(turn) : turn.text);
  const old = await startServer(agent, options);
  const [done, paused] = [await old.send('again'), await old.send('go', { contextId: 'asks' })];
  await old.close();

  let failures = 0;
  const inspect = ({ snapshot }: any) =>
    (failures = Math.max(failures, snapshot?.context?.failures ?? 0));
  const remote = remoteAt(old.url, { resend, retries: 0, inspect });
  const calls = Promise.all([
    remote.invoke('hi'),
    remote.startTask('hi'),
    remote.retryTask(done.id),
    remote.watchTask(done.id),
    failureOf(remote.continueTask(paused.id, 'one')),
  ]);
  await expect.poll(() => failures).toBeGreaterThan(2);
  await startServer(agent, options);
  expect(await calls).toMatchObject([
    { text: 'hi' },
    { task: { id: expect.any(String) } },
    { text: 'again' },
    { text: 'again' },
    { question: 'question 2' },
  ]);
});

test('a send that a stopping server refuses goes to the next one', async () => {
  const options = { port: await freePort(), stateDir: newStateDir() };
  const agent = puppet();
  const old = await startServer(agent, options);
  await old.start('holds the server');
  const closed = old.close();
  const { states, inspect } = stateRecorder();
  const call = remoteAt(old.url, { resend, inspect }).invoke('go');
  await expect.poll(() => states).toContain('resending');
  (await agent.turn('holds the server')).end();
  await closed;
  await startServer((turn) => turn.text, options);
  expect((await call).text).toBe('go');
});

/** Cuts the connection of the first send: inside its request, or before its response. */
const CUTS = {
  'on its way': (traffic: string) => traffic.indexOf('SendStreamingMessage') + 1 || Infinity,
  'after it arrived'(traffic: string) {
    const sent = traffic.indexOf('SendStreamingMessage');
    return (sent >= 0 && traffic.indexOf('HTTP/1.1 200', sent) + 1) || Infinity;
  },
};

test.each(Object.entries(CUTS))(
  'an answer that is cut off %s answers its own question, once',
  async (_, cut) => {
    const server = await startServer(asksTwice);
    const { id } = await server.send('go');
    const proxy = await cuttingProxy(server.url, cut);
    const remote = remoteAt(proxy.url, { resend });
    expect((await failureOf(remote.continueTask(id, 'one'))).question).toBe('question 2');
    expect(proxy.seen.wasCut).toBe(true);
    expect((await remote.continueTask(id, 'two')).text).toBe('one,two');
  },
);

test('an answer is not resent if its question could not be read the first time', async () => {
  const working: Answer = (asked) => asked.result(taskIn('working'));
  const peer = await scriptedPeer(inTurn(status(403), BUSY, working));
  const error = await failureOf(remoteAt(peer.url, { resend }).continueTask('t1', 'yes'));
  expect([error.reason, peer.asked.length]).toEqual(['TASK_MOVED_ON', 3]);
});

test.each([
  [BUSY, { name: 'A2ATransportError', reason: 'TASK_MOVED_ON' }],
  [DROP, { name: 'A2AAmbiguousSendError' }],
])('an answer is not resent once the task asks something else: %#', async (mishap, expected) => {
  const pausedAt =
    (timestamp: string): Answer =>
    (asked) =>
      asked.result({
        ...taskIn('input_required'),
        status: { state: 'TASK_STATE_INPUT_REQUIRED', timestamp },
      });
  const script = inTurn(pausedAt('2026-01-01T00:00:00Z'), mishap, pausedAt('2026-01-01T00:00:01Z'));
  const peer = await scriptedPeer(script, dedupes());
  const error = await failureOf(remoteAt(peer.url, { resend }).continueTask('t1', 'yes'));
  expect(error).toMatchObject({ ...expected, taskId: 't1' });
  expect(peer.methods()).toEqual(['GetTask', 'SendMessage', 'GetTask']);
});
