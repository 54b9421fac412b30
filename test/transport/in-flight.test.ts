import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { puppet } from '../support/puppet.js';
import { RAW_BINDINGS, rawCall } from '../support/raw-callers.js';
import { startReceiver } from '../support/receiver.js';
import { message, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';

/** More than the buffers of a socket hold. */
const HUGE = 'x'.repeat(12e6);
const LARGE = 'x'.repeat(200_000);
const OK = /HTTP\/1.1 200|"grpc-status":"0"/;

const start = (agent, options = {}) =>
  startServer(agent, { grpcPort: 0, stallTimeoutMs: 0, maxBytesInFlight: 100_000, ...options });

/** Answers `huge` and `large` with that much, and pauses. */
async function answering(turn) {
  await turn.write({ huge: HUGE, large: LARGE }[turn.text] ?? 'small');
  return turn.inputRequired('More?');
}

describe.each(RAW_BINDINGS)('over %s', (binding) => {
  const upload = (server, how = {}) =>
    rawCall(server, binding, 'SendMessage', { message: message(LARGE) }, how);

  test.each(['GetTask', 'SubscribeToTask'])(
    'while a reader of %s holds all the room, large requests and answers wait and small ones pass',
    async (method) => {
      const server = await start(answering);
      const [huge, large, small] = [
        await server.send('huge'),
        await server.send('large'),
        await server.send('small'),
      ];
      const holder = rawCall(server, binding, method, { id: huge.id });
      await holder.begun;
      await sleep(200);

      const waiting = [
        ...['GetTask', 'SubscribeToTask', 'ListTasks'].map((name) =>
          rawCall(server, binding, name, { id: large.id }),
        ),
        ...[{}, { gzip: true }, { chunked: true }].map((how) => upload(server, how)),
      ];
      for (const call of waiting) call.read();
      const answered = () => waiting.map(({ heard }) => heard.bytes > 500);
      await sleep(200);
      expect(stateOf(await server.cancel(small.id))).toBe('canceled');
      expect(answered()).toEqual(Array(6).fill(false));

      holder.stream.destroy();
      await expect.poll(answered).toEqual(Array(6).fill(true));
    },
  );

  test("one principal's uploads leave room for another's", async () => {
    const server = await start(() => 'ok', { auth: TWO_CALLERS, maxBytesInFlight: 300_000 });
    const first = upload(server, { withheld: 1 });
    await sleep(200);
    const [second, bobs] = [upload(server), upload(server, { secret: 'bob-secret' })];
    for (const call of [second, bobs]) call.read();
    await expect.poll(() => bobs.heard.head).toMatch(OK);
    expect((await server.list()).totalSize).toBe(0);
    first.stream.destroy();
    await expect.poll(() => second.heard.head).toMatch(OK);
  });

  test('a request that waits for room has not stalled', async () => {
    const server = await start(() => 'ok', { stallTimeoutMs: 400 });
    const holder = upload(server, { withheld: 15 });
    await sleep(100);
    const waiting = upload(server, { chunked: true });
    for (const call of [holder, waiting]) call.read();
    for (const byte of holder.rest) {
      await sleep(50);
      holder.stream.write(Buffer.of(byte));
    }
    await expect.poll(() => waiting.heard.head).toMatch(OK);
  });

  test('a request holds no room while its task runs, nor after it is refused', async () => {
    const server = await start(puppet());
    const invalid = rawCall(server, binding, 'SendMessage', {
      message: message(LARGE, { role: 0 }),
    });
    await invalid.begun;
    upload(server);
    upload(server);
    await server.stream(LARGE);
    await server.stream(LARGE);
    await expect.poll(async () => (await server.list()).totalSize).toBe(4);
  });
});

test('room that comes after its request was refused is given back', async () => {
  const server = await start(answering, { maxRequestBytes: 65_600, maxBytesInFlight: 65_600 });
  // The chunk that makes it large also makes it too large.
  const call = rawCall(
    server,
    'JSONRPC',
    'SendMessage',
    { message: message(LARGE) },
    { chunked: true },
  );
  call.read();
  await expect.poll(() => call.heard.head).toContain('HTTP/1.1 413');
  expect(stateOf(await server.send('large'))).toBe('input_required');
});

test('large posts to webhooks wait for room of their own, and small ones pass', async () => {
  const server = await start(answering, { push: true, pushAllow: ['127.0.0.1'] });
  const receiver = await startReceiver();
  const isLarge = ({ body }) => body.artifactUpdate?.artifact.parts[0].text === LARGE;
  let answer!: (status: number) => void;
  const answered = new Promise<number>((resolve) => (answer = resolve));
  receiver.answer = (attempt) => (isLarge(attempt) ? answered : 204);
  const configuration = { taskPushNotificationConfig: { url: receiver.url } };
  for (const text of ['large', 'large', 'large', 'small']) {
    await server.result('SendMessage', { message: message(text), configuration });
  }
  await receiver.hears('input_required');
  expect(receiver.attempts.filter(isLarge)).toHaveLength(1);
  answer(204);
  await expect
    .poll(() => receiver.heard().filter((one) => one === 'input_required'))
    .toHaveLength(4);
});

test('a page of tasks ends before the one that would take it past 16 MiB, unless that is its first', async () => {
  const server = await start(() => 'ok');
  const raw = Buffer.alloc(7e6).toString('base64');
  for (const part of [{ raw }, { raw }, { text: 'small' }, { data: Array(300_000).fill(0) }]) {
    await server.send('', { parts: [part] });
  }
  const sizes: number[] = [];
  let pageToken: string | undefined;
  do {
    const page = await server.list({ pageToken });
    sizes.push(page.tasks.length);
    pageToken = page.nextPageToken;
  } while (pageToken);
  expect(sizes).toEqual([1, 2, 1]);
});
