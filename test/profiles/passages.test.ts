import { expect, test } from 'vitest';
import { bestPassages } from '../../runtime/turn/session-artifacts/excerpts.js';

const apart = (...lines: string[]) => lines.join(' filler'.repeat(200));

test.each(['磁盘已满', 'username'])('a query finds %s inside a run of letters', async (word) => {
  const passages = await bestPassages(apart('Start', ' 因为磁盘已满所以 getUserName()'), word);
  expect(passages[0]?.text).toContain('getUserName');
});

test('a whole word ranks above one that is inside another', async () => {
  const [best] = await bestPassages(apart('', ' concatenate', ' the cat', ' location', ''), 'Cat');
  expect(best?.text).toContain('the cat');
});
