import { expect, test } from 'vitest';
import { foldTask } from '../../machines/task-log.js';

const fold = (events: any[]) =>
  foldTask(
    { taskId: 't', contextId: 'c' },
    events.map((event, at) => ({ id: at + 1, event })),
  );
const bothWith = (metadata: object) => [
  { status: { state: 'TASK_STATE_WORKING' }, metadata },
  { artifact: { artifactId: 'a', parts: [], metadata }, append: true },
];

// If each key copied those before it, this would take hours.
test('metadata that is set a key at a time costs what it adds', () => {
  const task = fold(
    Array.from({ length: 100_000 }, (_, at) => bothWith({ [`k${at}`]: at })).flat(),
  );
  expect(Object.keys(task.metadata!)).toHaveLength(100_000);
  expect(Object.keys(task.artifacts![0]!.metadata!)).toHaveLength(100_000);
});

test('a later key wins, __proto__ is a key like any other, and no event is changed', () => {
  const first = { a: 1, b: 1 };
  const task = fold([first, JSON.parse('{"a":2,"__proto__":{"x":1}}')].flatMap(bothWith));
  for (const { metadata } of [task, task.artifacts![0]!]) {
    expect(JSON.stringify(metadata)).toBe('{"a":2,"b":1,"__proto__":{"x":1}}');
  }
  expect(first).toEqual({ a: 1, b: 1 });
});
