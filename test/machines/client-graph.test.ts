import { expect, test } from 'vitest';
import { fromPromise } from 'xstate';
import { clientChart, MAX_RESUBSCRIBES, Setback } from '../../machines/client.js';
import { TroupeError } from '../../machines/protocol/errors.js';
import { type Edge, nameOf, timersOf, walk } from '../support/chart-walk.js';

const SIGHTINGS = [false, true].flatMap((isOutcome) =>
  [false, true].map((isSnapshot) => ({ taskId: 'task', isOutcome, isSnapshot })),
);

const PIECE = { isOutcome: false, isPiece: true };

const OUTPUTS = {
  discover: [
    { streams: false, replays: false },
    { streams: true, replays: false },
    { streams: true, replays: true },
    { streams: false, replays: false, dedupes: true },
  ],
  rediscover: [{ dedupes: false }, { dedupes: true }],
  reread: [{ hasMovedOn: false }, { hasMovedOn: true }],
  recall: [undefined],
  subscribe: [undefined],
  request: [undefined],
  send: [...SIGHTINGS, PIECE],
  poll: SIGHTINGS.filter(({ isSnapshot }) => isSnapshot),
};

const SETBACKS = (
  [
    { mayHaveArrived: false, retry: 'never' },
    { mayHaveArrived: false, retry: 'never', isUnsupported: true },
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

const answersTo = ({ context }, { id, src }) =>
  src in OUTPUTS
    ? [
        ...OUTPUTS[src].map((output) => ({ type: `xstate.done.actor.${id}`, output })),
        ...SETBACKS.map((error) => ({ type: `xstate.error.actor.${id}`, error })),
      ]
    : // A message is a piece only until the task has been seen.
      [...NEWS, ...(context.isReplying ? [{ type: 'sighted', output: PIECE }] : [])];

const timing = { timeoutMs: 60_000, silenceMs: 30_000, pollIntervalMs: 500, retries: 1 };

/** With one more retry, since the failed send has used the first. */
const RESEND = { resend: true, timing: { ...timing, retries: 2 } };

const CALLS = [
  { goal: 'send', timing },
  { goal: 'send', taskId: 'task', timing },
  { goal: 'start', timing },
  { goal: 'watch', taskId: 'task', timing },
  { goal: 'request', timing },
];

const { edges, untaken } = walk(clientChart.provide({ actors }), {
  inputs: [...CALLS, ...CALLS.map((input) => ({ ...input, ...RESEND }))],
  serializeState({ value, context }) {
    const { streams, replays, dedupes, isInDoubt, mayHaveGap, resubscribes, failures } = context;
    const abilities = [streams, replays, dedupes];
    const tries = Math.min(failures, context.timing.retries);
    return JSON.stringify([
      value,
      abilities,
      context.taskId,
      isInDoubt,
      mayHaveGap,
      resubscribes,
      tries,
    ]);
  },
  events: (snapshot) => [
    { type: 'abort' },
    ...timersOf(snapshot),
    ...invoked(snapshot).flatMap((one) => answersTo(snapshot, one)),
  ],
});

const stageOf = ({ value }): string => (typeof value === 'string' ? value : Object.keys(value)[0]!);
const isFinal = (snapshot) => snapshot.status === 'done';
const isGivingUp = ({ event }: Edge) => /^abort|^xstate.after.timeout/.test(event.type);

test('every transition of the client chart can be reached', () => {
  expect(untaken).toEqual([]);
});

const byDefault = edges.filter(({ from }) => !from.context.resend);
const withResend = edges.filter(({ from }) => from.context.resend);
const isRefusedStream = ({ from, event }: Edge) =>
  from.matches('sending') &&
  event.error?.outlook.isUnsupported &&
  from.context.streams &&
  !from.context.isInDoubt;
const isFailedSend = (edge: Edge) =>
  edge.from.matches('sending') && edge.event.error && !isRefusedStream(edge);

function movesOf(some: Edge[]) {
  const moves: Record<string, string[]> = {};
  for (const { from, to } of some.filter((edge) => !isGivingUp(edge))) {
    moves[stageOf(from)] = [...new Set([...(moves[stageOf(from)] ?? []), stageOf(to)])].sort();
  }
  return moves;
}

test('a call moves in these ways and in no other, so only a refused stream leads back to sending', () => {
  expect(movesOf(byDefault)).toEqual({
    discovering: ['discovering', 'failed', 'polling', 'recalling', 'requesting', 'sending'],
    requesting: ['failed', 'requesting', 'settled'],
    recalling: ['failed', 'recalling', 'sending'],
    sending: ['ambiguous', 'failed', 'polling', 'resending', 'sending', 'settled', 'streaming'],
    resending: ['failed', 'overtaken', 'resending', 'sending'],
    streaming: ['ambiguous', 'polling', 'resubscribing', 'settled', 'streaming'],
    resubscribing: ['polling', 'resubscribing', 'streaming'],
    polling: ['failed', 'polling', 'resubscribing', 'settled'],
  });
  const isSentAgain = ({ to }: Edge) => to.matches('sending') || to.matches('resending');
  for (const edge of byDefault.filter(({ from }) => from.matches('sending'))) {
    expect(isSentAgain(edge)).toBe(Boolean(isRefusedStream(edge)));
  }
});

test('a refused stream is followed by a plain send, for which an answer checks its question', () => {
  for (const { from, to } of edges.filter(isRefusedStream)) {
    const next = from.context.taskId ? 'checkingTask' : 'sending';
    expect([nameOf(to), to.context.streams]).toEqual([next, false]);
  }
});

test('a reply in pieces is whole only when its stream says so, or is silent after one', () => {
  for (const edge of edges.filter(({ from, to }) => from.context.isReplying && isFinal(to))) {
    const { from, event, to } = edge;
    const isLone = nameOf(from) === 'replying' && event.type.includes('silence');
    expect(to.value).toBe(event.type === 'sighted' || isLone ? 'settled' : 'ambiguous');
  }
});

test('resend adds one way back to sending, and none once the send has been answered', () => {
  const moves = movesOf(byDefault);
  expect(movesOf(withResend)).toEqual({
    ...moves,
    resending: ['ambiguous', 'failed', 'overtaken', 'resending', 'sending'],
  });
});

test('a send is repeated after a passing failure, if nothing ran or the peer dedupes', () => {
  for (const { from, event, to } of withResend.filter(isFailedSend)) {
    const { dedupes, failures, timing } = from.context;
    const { mayHaveArrived, retry } = event.error.outlook;
    const mayPass = retry === 'patiently' || (retry === 'briefly' && failures < timing.retries);
    expect(to.matches('resending')).toBe(mayPass && (dedupes || !mayHaveArrived));
  }
});

test('doubt begins with a send that may have arrived, and only an answer ends it', () => {
  for (const edge of edges.filter(({ to }) => !isFinal(to))) {
    const { from, event, to } = edge;
    const begins = isFailedSend(edge) && event.error.outlook.mayHaveArrived;
    const ends = from.matches('sending') && event.output;
    expect(to.context.isInDoubt).toBe(Boolean(begins || (from.context.isInDoubt && !ends)));
  }
});

test('a call in doubt ends only as ambiguous, or with an answer', () => {
  const endings = edges.filter(({ from, to }) => from.context.isInDoubt && isFinal(to));
  expect(new Set(endings.map(({ to }) => to.value))).toEqual(new Set(['ambiguous', 'settled']));
});

test('a resend in doubt first checks the card, and an answer first checks its question', () => {
  const onward = withResend.filter(({ from, to }) => from.matches('resending') && !isFinal(to));
  for (const { from, event, to } of onward.filter(({ to }) => !to.matches('resending.waiting'))) {
    const { isInDoubt, taskId } = from.context;
    const way = ['waiting', isInDoubt && 'checkingCard', taskId && 'checkingTask', 'sending'];
    const steps = way.filter(Boolean);
    expect(nameOf(to)).toBe(steps[steps.indexOf(nameOf(from)) + 1]);
    expect(event.output?.dedupes === false || event.output?.hasMovedOn).toBeFalsy();
  }
});

test('with resend, no outage ends a call but that of an ambiguous send or of a reply', () => {
  const outages = withResend.filter(({ event }) => event.error?.outlook.retry === 'patiently');
  const isOfTheSend = (edge: Edge) => isFailedSend(edge) || edge.from.context.isReplying;
  expect(outages.filter((edge) => isFinal(edge.to) && !isOfTheSend(edge))).toEqual([]);
});

test('giving up ends a call anywhere, and is ambiguous only until the send has its whole answer', () => {
  for (const { from, event, to } of edges.filter(isGivingUp)) {
    const plain = event.type === 'abort' ? 'aborted' : 'timed_out';
    const { isInDoubt, isReplying } = from.context;
    expect(to.value).toBe(from.matches('sending') || isInDoubt || isReplying ? 'ambiguous' : plain);
  }
});

test('a send that fails is ambiguous exactly when it may have arrived', () => {
  for (const { event, to } of byDefault.filter(isFailedSend)) {
    expect(to.value).toBe(event.error.outlook.mayHaveArrived ? 'ambiguous' : 'failed');
  }
  for (const { from, event, to } of withResend.filter((e) => isFailedSend(e) && isFinal(e.to))) {
    const isInDoubt = from.context.isInDoubt || event.error.outlook.mayHaveArrived;
    expect(to.value).toBe(isInDoubt ? 'ambiguous' : 'failed');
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
