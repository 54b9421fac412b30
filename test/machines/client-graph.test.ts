import { expect, test } from 'vitest';
import { fromPromise } from 'xstate';
import { clientChart, MAX_RESUBSCRIBES, Setback } from '../../machines/client.js';
import { TroupeError } from '../../machines/protocol/errors.js';
import { type Edge, timersOf, walk } from '../support/chart-walk.js';

const SIGHTINGS = [false, true].flatMap((isOutcome) =>
  [false, true].map((isSnapshot) => ({ taskId: 'task', isOutcome, isSnapshot })),
);

const OUTPUTS = {
  discover: [
    { streams: false, replays: false },
    { streams: true, replays: false },
    { streams: true, replays: true },
  ],
  recall: [undefined],
  subscribe: [undefined],
  request: [undefined],
  send: SIGHTINGS,
  poll: SIGHTINGS.filter(({ isSnapshot }) => isSnapshot),
};

const SETBACKS = (
  [
    { mayHaveArrived: false, retry: 'never' },
    { mayHaveArrived: false, retry: 'patiently', retryAfterMs: 1000 },
    { mayHaveArrived: true, retry: 'patiently' },
    { mayHaveArrived: true, retry: 'briefly' },
  ] as const
).map((outlook) => new Setback(new TroupeError('no'), outlook));

const NEWS = [
  { type: 'heard' },
  ...SIGHTINGS.map((output) => ({ type: 'sighted', output })),
  ...[undefined, ...SETBACKS].map((error) => ({ type: 'broke', error })),
];

/** The walk gives each request its answer, so the requests themselves never end. */
const pending = fromPromise(() => new Promise<any>(() => {}));
const actors = Object.fromEntries(Object.keys(OUTPUTS).map((name) => [name, pending]));

const invoked = (snapshot) => snapshot._nodes.flatMap((node) => node.invoke);

const answersTo = ({ id, src }) =>
  src in OUTPUTS
    ? [
        ...OUTPUTS[src].map((output) => ({ type: `xstate.done.actor.${id}`, output })),
        ...SETBACKS.map((error) => ({ type: `xstate.error.actor.${id}`, error })),
      ]
    : NEWS;

const timing = { timeoutMs: 60_000, silenceMs: 30_000, pollIntervalMs: 500, retries: 1 };

const { edges, untaken } = walk(clientChart.provide({ actors }), {
  inputs: [
    { goal: 'send', timing },
    { goal: 'send', taskId: 'task', timing },
    { goal: 'start', timing },
    { goal: 'watch', taskId: 'task', timing },
    { goal: 'request', timing },
  ],
  serializeState: ({ value, context: { streams, replays, mayHaveGap, resubscribes, failures } }) =>
    JSON.stringify([value, streams, replays, mayHaveGap, resubscribes, failures > 0]),
  events: (snapshot) => [
    { type: 'abort' },
    ...timersOf(snapshot),
    ...invoked(snapshot).flatMap(answersTo),
  ],
});

const stageOf = ({ value }): string => (typeof value === 'string' ? value : Object.keys(value)[0]!);
const isFinal = (snapshot) => snapshot.status === 'done';
const isGivingUp = ({ event }: Edge) => /^abort|^xstate.after.timeout/.test(event.type);

test('every transition of the client chart can be reached', () => {
  expect(untaken).toEqual([]);
});

test('a call moves in these ways and in no other, so nothing leads back to sending', () => {
  const moves: Record<string, string[]> = {};
  for (const { from, to } of edges.filter((edge) => !isGivingUp(edge))) {
    moves[stageOf(from)] = [...new Set([...(moves[stageOf(from)] ?? []), stageOf(to)])].sort();
  }
  expect(moves).toEqual({
    discovering: ['discovering', 'failed', 'polling', 'recalling', 'requesting', 'sending'],
    requesting: ['failed', 'requesting', 'settled'],
    recalling: ['failed', 'recalling', 'sending'],
    sending: ['ambiguous', 'failed', 'polling', 'settled', 'streaming'],
    streaming: ['polling', 'resubscribing', 'settled', 'streaming'],
    resubscribing: ['polling', 'resubscribing', 'streaming'],
    polling: ['failed', 'polling', 'resubscribing', 'settled'],
  });
});

test('giving up ends a call anywhere, and is ambiguous only while it sends', () => {
  for (const { from, event, to } of edges.filter(isGivingUp)) {
    const plain = event.type === 'abort' ? 'aborted' : 'timed_out';
    expect(to.value).toBe(from.matches('sending') ? 'ambiguous' : plain);
  }
});

test('a send that fails is ambiguous exactly when it may have arrived', () => {
  for (const { event, to } of edges.filter((e) => e.from.matches('sending') && e.event.error)) {
    expect(to.value).toBe(event.error.outlook.mayHaveArrived ? 'ambiguous' : 'failed');
  }
});

test('a pause that could not be read is answered only if the peer refused the read', () => {
  const unread = edges.filter(({ from, event }) => from.matches('recalling') && event.error);
  for (const { event, to } of unread) {
    expect(to.matches('sending')).toBe(event.error.outlook.retry === 'never');
  }
});

test('a known task id is never lost, and resubscribing is bounded', () => {
  for (const { from, event, to } of edges) {
    expect(to.context.taskId).toBe(event.output?.taskId ?? from.context.taskId);
    expect(to.context.resubscribes).toBeLessThanOrEqual(MAX_RESUBSCRIBES);
  }
});

test('a call that has not ended waits for a request or for a timer of its own state', () => {
  const isIdle = ({ to }: Edge) => invoked(to).length === 0 && timersOf(to).length === 1;
  expect(edges.filter((edge) => !isFinal(edge.to) && isIdle(edge))).toEqual([]);
});
