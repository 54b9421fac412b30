import { expect, test } from 'vitest';
import { newDatabase } from '../support/database.js';
import { serveTeam } from '../support/team.js';
import { approverSuite, asker, questionFor } from '../teams/approver-suite.js';

approverSuite(newDatabase);

test('of two answers at two replicas one counts, and the caller hears of it at either', async () => {
  const where = newDatabase();
  const [a, b] = [await serveTeam(asker, where), await serveTeam(asker, where)];
  for (let round = 0; round < 10; round++) {
    const task = await a.bob.rpc.send('approver');
    const watched = b.bob.watchTask(task.id, { waitThrough: 'approvals' });
    const { id } = await questionFor(b.alice);
    const answers = await Promise.allSettled([a.alice.approve(id), b.amir.deny(id)]);
    const counted = answers.flatMap((one) => (one.status === 'fulfilled' ? one.value : []));
    const refused = answers.flatMap((one) => (one.status === 'rejected' ? one.reason.reason : []));
    expect(refused).toEqual(['QUESTION_CHANGED']);
    expect((await watched).text).toBe(`${counted[0]!.by} ${counted[0]!.approved}`);
  }
});
