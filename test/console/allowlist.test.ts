import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { allowed } from '../../transport/console/inspector/allowlist.js';

function leaves(context: object) {
  const snapshot = { status: 'done', value: 'settled', context, output: 'words', error: 'words' };
  const full: any = { type: '@xstate.snapshot', sessionId: 'x:1', event: { type: 'e' }, snapshot };
  return (allowed(full, '1') as any).snapshot;
}

test('of a snapshot, only its state, its counters and its task ids leave', () => {
  const context = { turn: 2, holder: null, queue: [randomUUID()], taskId: randomUUID() };
  expect(leaves({ ...context, contextId: randomUUID(), principal: 'user:alice' })).toEqual({
    status: 'done',
    value: 'settled',
    context,
  });
});

test("another server's task id stays here if it could hold words", () => {
  expect(leaves({ taskId: 'invoice-for-alice', failures: 1 }).context).toEqual({ failures: 1 });
});
