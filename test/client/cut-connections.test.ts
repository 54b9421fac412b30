import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { ConnectOptions } from '../../index.js';
import { DEEP, PATIENCE } from '../support/depth.js';
import { cuttingProxy, type SdkPeer, sdkPeer } from '../support/peers.js';
import { failureOf, remoteAt, screen } from '../support/remote.js';
import { startServer } from '../support/server.js';

/** A deep run cuts at every byte, and a quick one in every header block and event. */
const STRIDE = DEEP ? 1 : 61;
/** Both also cut before each request and response, and around and in each closing blank line. */
const BOUNDARY =
  /(?=(?:GET|POST) \/|HTTP\/1\.1 \d)|(?=\r\n\r\n|\n\n)|(?<=\r\n\r|\n)(?=\n)|(?<=\r\n\r\n|\n\n)/g;
const boundariesIn = (traffic: string) => [...traffic.matchAll(BOUNDARY)].map(({ index }) => index);
const AT_ONCE = 24;
const PIECES = ['A', 'B', 'C'];

/** Writes its pieces apart in time, so that a cut finds the task at different stages. */
function counting() {
  const runs = new Map<string, number>();
  async function work(name: string, write: (piece: string) => unknown) {
    runs.set(name, (runs.get(name) ?? 0) + 1);
    for (const piece of PIECES) await Promise.all([write(piece), sleep(70)]);
  }
  return { runs, work };
}

async function cutEverywhere(
  url: string,
  runs: Map<string, number>,
  options: Partial<ConnectOptions> = {},
) {
  const endings: string[] = [];
  const ambiguous: { name: string; messageId: string }[] = [];
  async function attempt(unit: 'byte' | 'edge', count: number) {
    const name = `${unit} ${String(count).padStart(8, '0')}`;
    // Boundaries are found anew each time, since no two exchanges are quite the same length.
    const boundary = (traffic: string) => boundariesIn(traffic)[count] ?? Infinity;
    const proxy = await cuttingProxy(url, unit === 'byte' ? count : boundary);
    const remote = remoteAt(proxy.url, { ...options, pollIntervalMs: 100 });
    const shown = screen();
    try {
      const { text } = await remote.invoke(name, { onEvent: shown.onEvent });
      expect([name, text, shown.text(), runs.get(name)]).toEqual([name, 'ABC', 'ABC', 1]);
      for (const frame of shown.frames)
        expect([name, frame]).toEqual([name, 'ABC'.slice(0, frame.length)]);
      endings.push(proxy.seen.wasCut ? 'recovered' : 'whole');
    } catch (error: any) {
      if (error.name !== 'A2AAmbiguousSendError') throw error;
      expect(shown.events).toEqual([]);
      ambiguous.push({ name, messageId: error.messageId });
    }
    await remote.close();
    proxy.close();
    return proxy.seen.traffic;
  }
  const whole = await attempt('byte', Infinity);
  const strides = { length: Math.ceil(whole.length / STRIDE) };
  const cuts = [
    ...boundariesIn(whole).map((_, index) => () => attempt('edge', index)),
    ...Array.from(strides, (_, index) => () => attempt('byte', index * STRIDE)),
  ].values();
  await Promise.all(
    Array.from({ length: AT_ONCE }, async () => {
      for (const cut of cuts) await cut();
    }),
  );
  expect(endings).toContain('recovered');
  expect(new Set(ambiguous.map(({ name }) => runs.get(name) ?? 0))).toEqual(new Set([0, 1]));
  expect(Math.max(...runs.values())).toBe(1);
  return ambiguous;
}

test.each<Partial<ConnectOptions>>([{}, { transports: ['http+json'] }, { protocolVersion: '0.3' }])(
  'a cut anywhere gives the result or an ambiguous send, whose retry runs the agent once: %j',
  { timeout: PATIENCE },
  async (options) => {
    const { runs, work } = counting();
    const { url } = await startServer((turn) => work(turn.text, turn.write));
    const remote = remoteAt(url, options);
    const retries = (await cutEverywhere(url, runs, options)).values();
    await Promise.all(
      Array.from({ length: AT_ONCE }, async () => {
        for (const { name, messageId } of retries) {
          expect([(await remote.invoke(name, { messageId })).text, runs.get(name)]).toEqual([
            'ABC',
            1,
          ]);
        }
      }),
    );
  },
);

test.each<SdkPeer>([
  { version: '1.0', binding: 'JSONRPC', streaming: true },
  { version: '1.0', binding: 'HTTP+JSON', streaming: false },
  { version: '0.3', binding: 'JSONRPC', streaming: true },
  { version: '0.3', binding: 'HTTP+JSON', streaming: true },
])(
  'a cut anywhere never runs an official agent twice: $version $binding, streaming $streaming',
  { timeout: PATIENCE },
  async (peer) => {
    const { runs, work } = counting();
    const { url } = await sdkPeer(peer, async (turn) => {
      await work(turn.text, (piece) => turn.write(piece));
      turn.end('completed');
    });
    expect(await cutEverywhere(url, runs)).not.toEqual([]);
  },
);

test('a cut answer to a pause is ambiguous, and names the task', async () => {
  const { url } = await startServer((turn) => turn.inputRequired('Sure?'));
  const { taskId } = await failureOf(remoteAt(url).invoke('go'));
  const proxy = await cuttingProxy(url, 50_000);
  const error = await failureOf(remoteAt(proxy.url).continueTask(taskId, 'y'.repeat(100_000)));
  expect(error).toMatchObject({
    name: 'A2AAmbiguousSendError',
    taskId,
    messageId: expect.any(String),
  });
});
