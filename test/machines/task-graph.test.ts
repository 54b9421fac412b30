import { expect, test } from 'vitest';
import { fromPromise } from 'xstate';
import { storedForm, taskChart } from '../../machines/task.js';
import { type Edge, nameOf, timersOf, walk } from '../support/chart-walk.js';

const COMMANDS = 'message resume start committed cancel interrupt abort stop commitRefused disown';
const OF_A_TURN =
  'tookMemo leftMemo progress annotate output complete askForInput askForAuth reject fail expire';

const reportsOfSteps = [
  { type: 'record', entries: [{ type: 'ended', outcome: { type: 'value' } }] },
  { type: 'wait', waits: { until: 5, callbacks: ['bank'] } },
  { type: 'wait', name: 'ask', waits: { until: 5, callbacks: [], ask: 'ok' } },
  { type: 'halted' },
  { type: 'doubt' },
];

/** A report of this run, of the turn before, and in a resumable turn of the run before. */
const fromEachRun = ({ context: { turn, run } }, report) =>
  [{ turn, run }, { turn: turn - 1, run }, ...(run ? [{ turn, run: run - 1 }] : [])].map(
    (id, index) => ({ note: {}, ...report, ...id, key: `${report.name ?? report.type} ${index}` }),
  );

const events = (snapshot) => [
  ...COMMANDS.split(' ').map((type) => ({ type, note: {} })),
  ...OF_A_TURN.split(' ').flatMap((type) => fromEachRun(snapshot, { type })),
  ...(snapshot.context.resumable
    ? [
        ...reportsOfSteps.flatMap((report) => fromEachRun(snapshot, report)),
        { type: 'interrupt', name: 'out of time', isShutdown: true },
        { type: 'signal', signal: { name: 'bank', at: 1 } },
        { type: 'wake', now: 5 },
        { type: 'wake', name: 'wake early', now: 0 },
      ]
    : []),
  ...[
    { name: 'commitFailed', lost: {} },
    { name: 'commitFailed again', lost: { failedCommits: 1 } },
    { name: 'commitFailed again, on damage', lost: { failedCommits: 1 }, isDamage: true },
  ].map(({ lost, ...rest }) => ({
    type: 'commitFailed',
    lost: { ...lost, holdsMemo: snapshot.context.holdsMemo },
    ...rest,
  })),
  ...Object.keys(snapshot.children).flatMap((id) => [
    { type: `xstate.done.actor.${id}`, name: 'probed' },
    { type: `xstate.error.actor.${id}`, name: 'probe failed' },
  ]),
  ...timersOf(snapshot).map((timer) => ({ ...timer, name: 'timeout' })),
];

const serializeState = ({ value, context }) => {
  const { turn, run, input, holdsMemo = false, resumable, recoveries, waits } = context;
  return JSON.stringify([
    value,
    Math.min(turn, 2),
    !run,
    input,
    holdsMemo,
    resumable,
    recoveries,
    waits,
  ]);
};

const chartWith = (keepsQueued: boolean, isResumable = false) =>
  taskChart.provide({
    guards: {
      keepsQueued: () => keepsQueued,
      agentIsResumable: () => isResumable,
      isOutOfRecoveries: ({ context }) => context.recoveries === 1,
    },
    actors: { probe: fromPromise(() => new Promise<void>(() => {})) },
  });

const plain = walk(chartWith(false), { serializeState, events });
const keeping = walk(chartWith(true), { serializeState, events });
const resuming = walk(chartWith(true, true), { serializeState, events });
const edges = [...plain.edges, ...keeping.edges, ...resuming.edges];

const stored = [
  ...new Map(
    edges
      .filter(({ to }) => to.status === 'active' && !to.hasTag('unstored'))
      .map(({ to }) => JSON.parse(JSON.stringify(storedForm(to))))
      .map((snapshot) => [serializeState(snapshot), snapshot]),
  ).values(),
];

/** What a server of each kind does with each stored snapshot that it takes over. */
const adoptions = (type: string) =>
  [
    [false, false],
    [true, false],
    [false, true],
    [true, true],
  ].flatMap(([keeps, isResumable]) => {
    const chart = chartWith(keeps!, isResumable);
    return stored.map((snapshot) => {
      const fromState = chart.resolveState(snapshot);
      const interrupt = (state) => (state === fromState ? [{ type }] : []);
      return {
        keeps,
        isResumable,
        ...walk(chart, { fromState, serializeState, events: interrupt }),
      };
    });
  });

const [restarts, joins] = [adoptions('interrupt'), adoptions('join')];

const isStale = ({ event, from }: Edge) =>
  event.turn < from.context.turn || event.run < from.context.run;
const changes = ({ from, to, effects }: Edge) => effects.length > 0 || nameOf(from) !== nameOf(to);
const isOf = (type: string) => (effect) => effect.type === type;

/** For each state and event, where it leads and with which effects; `|` parts what a guard does. */
function movesOf(among: Edge[]) {
  const moves = {};
  for (const { from, event, to, effects } of among.filter(changes)) {
    const others = effects.filter(({ type }) => type !== 'status' && !type.startsWith('abandon'));
    const move = [nameOf(to), ...others.map(({ type }) => type)].join(' ');
    const known = (moves[nameOf(from)] ??= {});
    const name = event.name ?? event.type;
    known[name] = [...new Set<string>([...(known[name]?.split(' | ') ?? []), move])]
      .sort()
      .join(' | ');
  }
  return moves as Record<string, object>;
}

test('every transition of the task chart can be reached', () => {
  const walks = [keeping, resuming, ...restarts, ...joins];
  expect(
    plain.untaken.filter((one) => walks.every(({ untaken }) => untaken.includes(one))),
  ).toEqual([]);
});

test('a task moves in these ways and in no other', () => {
  const always = {
    cancel: 'canceled',
    abort: 'failed',
    commitRefused: 'released',
    disown: 'released',
    commitFailed: 'failed',
    'commitFailed again': 'outage strand',
    'commitFailed again, on damage': 'damaged strand',
  };
  const { probing, outage, damaged, ...others } = movesOf(plain.edges);
  expect(others).toEqual({
    new: { ...always, message: 'submitted', commitFailed: 'probing' },
    submitted: { ...always, start: 'committing', interrupt: 'failed' },
    committing: { ...always, committed: 'running runTurn', interrupt: 'failed' },
    running: {
      progress: 'running',
      annotate: 'running metadata',
      output: 'running outputs',
      complete: 'completed endTurn outputs checkpoint',
      askForInput: 'input_required endTurn outputs checkpoint',
      askForAuth: 'auth_required endTurn outputs checkpoint',
      reject: 'rejected endTurn',
      fail: 'failed endTurn',
      cancel: 'canceled endTurn',
      abort: 'failed endTurn',
      interrupt: 'failed endTurn',
      timeout: 'failed endTurn',
      commitRefused: 'released endTurn',
      disown: 'released endTurn',
      commitFailed: 'failed endTurn',
      'commitFailed again': 'outage endTurn strand',
      'commitFailed again, on damage': 'damaged endTurn strand',
    },
    input_required: { ...always, message: 'submitted', expire: 'failed' },
    auth_required: { ...always, message: 'submitted', resume: 'submitted', expire: 'failed' },
  });
  expect(probing).toMatchObject({ probed: 'released', 'probe failed': 'outage strand' });
  expect(outage).toMatchObject({ timeout: 'failed | probing', stop: 'failed | probing' });
  expect(Object.keys(damaged!).filter((name) => !(name in always))).toEqual([]);
});

test('--keep-queued changes only what a restart does to a queued task', () => {
  const moves = movesOf(plain.edges);
  const submitted = { ...moves.submitted, stop: 'released', interrupt: 'auth_required' };
  const { parked, ...others } = movesOf(keeping.edges);
  const committing = { ...moves.committing, stop: 'parked save' };
  expect(others).toEqual({ ...moves, submitted, committing });
  expect(parked).toMatchObject({ committed: 'released' });
  for (const { from, to } of keeping.edges.filter(({ event }) => event.type === 'interrupt')) {
    if (!from.matches('submitted')) continue;
    expect(to.value).toBe(from.context.input === 'credential' ? 'auth_required' : 'submitted');
  }
});

test('a resumable turn waits, resumes and gives up in these ways', () => {
  const moves = movesOf(resuming.edges.filter(({ from }) => from.context.resumable));
  expect(moves).toMatchObject({
    running: {
      record: 'running save',
      signal: 'running save',
      wait: 'waiting endTurn',
      ask: 'input_required endTurn',
      doubt: 'failed endTurn',
      stop: 'running haltTurn',
      halted: 'parked endTurn save',
      'out of time': 'parked endTurn save',
      interrupt: 'auth_required endTurn save | failed endTurn | queued endTurn save',
    },
    waiting: { signal: 'waiting save', wake: 'auth_required | queued', cancel: 'canceled' },
    queued: { start: 'committing save', stop: 'released' },
    input_required: {
      message: 'auth_required answer | submitted answer',
      wake: 'auth_required | queued',
    },
  });
  for (const name of ['message', 'start', 'committed', 'wake early'])
    expect(moves.waiting).not.toHaveProperty(name);
});

test('a restart fails a turn that had begun, unless its agent resumes and it has recoveries left', () => {
  const seen = new Set<boolean>();
  for (const { keeps, isResumable, edges } of restarts) {
    for (const { from, to } of edges.filter((edge) => edge.from.matches({ working: 'running' }))) {
      const { resumable, recoveries } = from.context;
      const goesOn = !!(keeps && isResumable && resumable && !recoveries);
      expect(to.matches('failed')).toBe(!goesOn);
      seen.add(goesOn);
    }
  }
  expect(seen.size).toBe(2);
});

test("a guest's task stays queued, unless it is in the middle of a turn that the agent cannot resume", () => {
  const seen = new Set<string>();
  for (const { isResumable, edges } of joins) {
    for (const { from, to } of edges.filter(changes)) {
      // A guest never queues a turn whose input is a credential, since that is not stored.
      if (from.context.input === 'credential') continue;
      expect([from.context.resumable, isResumable, nameOf(to)]).toEqual([true, false, 'failed']);
      seen.add(nameOf(from));
    }
  }
  expect(seen).toEqual(new Set(['submitted', 'queued']));
});

test('a memo is abandoned exactly when its task fails or is canceled before a turn takes it', () => {
  for (const { from, to, effects } of edges) {
    const isLost = from.context.holdsMemo === true && ['failed', 'canceled'].includes(nameOf(to));
    expect(effects.some(isOf('abandon'))).toBe(isLost);
  }
});

test('no stored snapshot calls the agent, unless it is first told to start', () => {
  expect(edges.map(({ to }) => nameOf(to))).toContain('committing');
  const chart = chartWith(true, true);
  const oneOfEach = new Map(
    stored.map((one) => [JSON.stringify([one.value, one.context.resumable]), one]),
  );
  for (const snapshot of oneOfEach.values()) {
    const onward = walk(chart, {
      fromState: chart.resolveState(snapshot),
      serializeState,
      events: (snapshot) => events(snapshot).filter(({ type }) => type !== 'start'),
    });
    expect(onward.edges.flatMap(({ effects }) => effects).filter(isOf('runTurn'))).toEqual([]);
  }
});

test('in no state does an event of an earlier turn change anything', () => {
  expect(edges.filter(isStale).length).toBeGreaterThan(0);
  expect(edges.filter((edge) => isStale(edge) && changes(edge)).map(({ event }) => event)).toEqual(
    [],
  );
});

test('the last status announced is always the state that the chart is in', () => {
  for (const { earlier, effects, to } of edges.filter(changes)) {
    if (to.hasTag('unstored')) continue;
    const state = to.matches('working') ? 'working' : to.value;
    const announced = [...earlier, ...effects].findLast(isOf('status'));
    expect(announced.state).toBe(`TASK_STATE_${state.toUpperCase()}`);
  }
});

test('on every path, each turn that ran has ended unless it is the one running', () => {
  for (const { earlier, effects, to } of edges) {
    const count = (type: string) => [...earlier, ...effects].filter(isOf(type)).length;
    expect(count('runTurn') - count('endTurn')).toBe(nameOf(to) === 'running' ? 1 : 0);
    expect(count('runTurn')).toBeLessThanOrEqual(to.context.run ?? to.context.turn);
  }
});
