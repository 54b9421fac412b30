import { expect, test } from 'vitest';
import { taskChart } from '../../machines/task.js';
import { type Edge, nameOf, timersOf, walk } from '../support/chart-walk.js';

const COMMANDS = ['message', 'resume', 'start', 'committed', 'cancel', 'interrupt', 'abort'];
const OF_A_TURN = 'progress annotate output complete askForInput askForAuth reject fail expire';

const { edges, untaken } = walk(taskChart, {
  serializeState: ({ value, context }) => JSON.stringify([value, Math.min(context.turn, 2)]),
  events: (snapshot) => [
    ...COMMANDS.map((type) => ({ type, note: {} })),
    ...OF_A_TURN.split(' ').flatMap((type) =>
      [0, -1].map((age) => ({ type, note: {}, turn: snapshot.context.turn + age })),
    ),
    ...timersOf(snapshot),
  ],
});

const isStale = ({ event, from }: Edge) => event.turn < from.context.turn;
const changes = ({ from, to, effects }: Edge) => effects.length > 0 || nameOf(from) !== nameOf(to);
const isOf = (type: string) => (effect) => effect.type === type;

test('every transition of the task chart can be reached', () => {
  expect(untaken).toEqual([]);
});

test('a task moves in these ways and in no other', () => {
  const moves = {};
  for (const { from, event, to, effects } of edges.filter(changes)) {
    const name = event.type.startsWith('xstate.after') ? 'timeout' : event.type;
    const others = effects.filter((effect) => effect.type !== 'status').map(({ type }) => type);
    (moves[nameOf(from)] ??= {})[name] = [nameOf(to), ...others].join(' ');
  }
  const always = { cancel: 'canceled', abort: 'failed' };
  expect(moves).toEqual({
    new: { ...always, message: 'submitted' },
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
    },
    input_required: { ...always, message: 'submitted', expire: 'failed' },
    auth_required: { ...always, message: 'submitted', resume: 'submitted', expire: 'failed' },
  });
});

test('in no state does an event of an earlier turn change anything', () => {
  expect(edges.filter(isStale).length).toBeGreaterThan(0);
  expect(edges.filter((edge) => isStale(edge) && changes(edge)).map(({ event }) => event)).toEqual(
    [],
  );
});

test('the last status announced is always the state that the chart is in', () => {
  for (const { earlier, effects, to } of edges.filter(changes)) {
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
