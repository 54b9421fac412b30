import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { RAW_BINDINGS, rawCall } from '../support/raw-callers.js';
import { message } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const STALL_MS = 600;
/** More than the buffers of a socket hold. */
const FILE = 'AAAA'.repeat(3_500_000);

const start = () =>
  startServer(
    async (turn) => {
      await turn.artifact({ parts: [{ raw: FILE }] });
      return turn.inputRequired('More?');
    },
    { grpcPort: 0, stallTimeoutMs: STALL_MS },
  );

describe.each(RAW_BINDINGS)('over %s', (binding) => {
  const size = binding === 'GRPC' ? (FILE.length * 3) / 4 : FILE.length;
  const send = (server, how) =>
    rawCall(server, binding, 'SendMessage', { message: message('x') }, how);

  test.each([
    ['a caller', undefined, /stopped arriving/],
    ['a stranger', 'wrong', /HTTP\/1.1 401|"grpc-status":"16"/],
  ])('%s that stalls in its request is answered, and dropped', async (_, secret, answer) => {
    const call = send(await start(), { withheld: 9, ...(secret && { secret }) });
    call.read();
    await call.closed;
    expect(call.heard.head).toMatch(answer);
  });

  test('a request that trickles in for longer than the timeout is taken', async () => {
    const server = await start();
    const call = send(server, { withheld: 12 });
    for (const byte of call.rest) {
      await sleep(STALL_MS / 6);
      call.stream.write(Buffer.of(byte));
    }
    await expect.poll(async () => (await server.list()).totalSize).toBe(1);
  });

  test.each(['GetTask', 'SubscribeToTask'])(
    'a reader of %s that stalls is dropped',
    async (method) => {
      const server = await start();
      const { id } = await server.send('x');
      const call = rawCall(server, binding, method, { id });
      await call.begun;
      await sleep(STALL_MS * 3);
      call.read();
      await call.closed;
      expect(call.heard.bytes).toBeLessThan(size);
      expect(server.logged.filter(({ level }) => level === 'error')).toEqual([]);
    },
  );

  test('a reader that takes longer than the timeout, but keeps reading, gets everything', async () => {
    const server = await start();
    const call = rawCall(server, binding, 'GetTask', { id: (await server.send('x')).id });
    let bytes = 0;
    for await (const chunk of call.stream) {
      if ((bytes += chunk.length) > size) break;
      await sleep((chunk.length / size) * STALL_MS * 3);
    }
    expect(bytes).toBeGreaterThan(size);
  });
});

test('a caller that stalls after a 404 is dropped', async () => {
  const server = await startServer(() => '', { rest: false, stallTimeoutMs: STALL_MS });
  const call = rawCall(server, 'HTTP+JSON', 'SendMessage', { message: {} }, { withheld: 2 });
  call.read();
  await call.closed;
  expect(call.heard.head).toContain('HTTP/1.1 404');
});
