import { expect, test } from 'vitest';
import { messageOf } from '../../machines/protocol/errors.js';

test('an error that only gathers others takes the words of the first', () => {
  const refused = [
    new Error('connect ECONNREFUSED ::1'),
    new Error('connect ECONNREFUSED 127.0.0.1'),
  ];
  expect(messageOf(new AggregateError(refused))).toBe('connect ECONNREFUSED ::1');
  expect(messageOf(new AggregateError(refused, 'all failed'))).toBe('all failed');
});
