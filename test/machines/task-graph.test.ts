import { expect, test } from 'vitest';
import { fromPromise } from 'xstate';
import { storedForm, taskChart } from '../../machines/task.js';
import { type Edge, nameOf, timersOf, walk } from '../support/chart-walk.js';

const COMMANDS = 'message resume start committed cancel interrupt abort stop commitRefused';
const OF_A_TURN =
  'tookMemo leftMemo progress annotate output complete askForInput askForAuth reject fail expire';

const events = (snapshot) => [
  ...COMMANDS.split(' ').map((type) => ({ type, note: {} })),
  ...OF_A_TURN.split(' ').flatMap((type) =>
    [0, -1].map((age) => ({ type, note: {}, turn: snapshot.context.turn + age })),
  ),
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

const serializeState = ({ value, context: { turn, input, holdsMemo = false } }) =>
  JSON.stringify([value, Math.min(turn, 2), input, holdsMemo]);

const chartWith = (keepsQueued: boolean) =>
  taskChart.provide({
    guards: { keepsQueued: () => keepsQueued },
    actors: { probe: fromPromise(() => new Promise<void>(() => {})) },
  });

const [plain, keeping] = [false, true].map((keeps) =>
  walk(chartWith(keeps), { serializeState, events }),
) as [ReturnType<typeof walk>, ReturnType<typeof walk>];
const edges = [...plain.edges, ...keeping.edges];

const INTERRUPT = 'task.submitted on interrupt';
const isStale = ({ event, from }: Edge) => event.turn < from.context.turn;
const changes = ({ from, to, effects }: Edge) => effects.length > 0 || nameOf(from) !== nameOf(to);
const isOf = (type: string) => (effect) => effect.type === type;

/** For each state and event, where it leads and with which effects; `|` parts what a guard does. */
function movesOf(among: Edge[]) {
  const moves = {};
  for (const { from, event, to, effects } of among.filter(changes)) {
    const others = effects.filter(({ type }) => type !== 'status' && type !== 'abandon');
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
  const timesUntaken = (name: string, { untaken }) => untaken.filter((one) => one === name).length;
  // The two ways to keep a queued task are for one walk alone, and the way to fail it for the other.
  expect(plain.untaken).toEqual(['task.submitted on stop', ...Array(2).fill(INTERRUPT)]);
  expect([keeping.untaken.length, timesUntaken(INTERRUPT, keeping)]).toEqual([1, 1]);
});

test('a task moves in these ways and in no other', () => {
  const always = {
    cancel: 'canceled',
    abort: 'failed',
    commitRefused: 'released',
    commitFailed: 'failed',
    'commitFailed again': 'outage strand',
    'commitFailed again, on damage': 'damaged strand',
  };
  const { probing, outage, damaged, ...stored } = movesOf(plain.edges);
  expect(stored).toEqual({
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
  expect(movesOf(keeping.edges)).toEqual({ ...moves, submitted });
  for (const { from, to } of keeping.edges.filter(({ event }) => event.type === 'interrupt')) {
    if (!from.matches('submitted')) continue;
    expect(to.value).toBe(from.context.input === 'credential' ? 'auth_required' : 'submitted');
  }
});

test('a memo is abandoned exactly when its task fails or is canceled before a turn takes it', () => {
  for (const { from, to, effects } of edges) {
    const isLost = from.context.holdsMemo === true && ['failed', 'canceled'].includes(nameOf(to));
    expect(effects.some(isOf('abandon'))).toBe(isLost);
  }
});

test('no stored snapshot calls the agent, unless it is first told to start', () => {
  const storable = edges.map(({ to }) => to).filter((snapshot) => !snapshot.hasTag('unstored'));
  const stored = new Set(storable.map((snapshot) => JSON.stringify(storedForm(snapshot))));
  expect(storable.map(nameOf)).toContain('committing');
  for (const json of stored) {
    const chart = chartWith(true);
    const onward = walk(chart, {
      fromState: chart.resolveState(JSON.parse(json)),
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
    expect(count('runTurn')).toBeLessThanOrEqual(to.context.turn);
  }
});
