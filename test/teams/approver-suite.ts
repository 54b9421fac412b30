/** The rules of a separate approver that depend on the store. Each store runs them. */
import { expect, test } from 'vitest';
import { approvalRequest, defineAgent, type ServeOptions } from '../../index.js';
import { APPROVER_URI } from '../../machines/protocol/extensions.js';
import { resultText, stateOf } from '../support/rpc.js';
import { serveTeam } from '../support/team.js';

/** Asks each role in its text in turn, with `me` for the caller, and tells who said what. */
export const asker = defineAgent({
  description: 'Asks',
  resumable: true,
  async run(turn) {
    const heard: string[] = [];
    for (const word of turn.text.split(' ')) {
      const role = word === 'me' ? undefined : word;
      const { approved, by } = await turn.ask('ok', approvalRequest('pay', 7), { role });
      heard.push(`${by} ${approved}`);
    }
    return heard.join();
  },
});

export const waitingFor = async (member) => (await member.listApprovals()).approvals;

/** Resolves with the one question that waits for them, once there is one. */
export async function questionFor(member) {
  await expect.poll(() => waitingFor(member)).toHaveLength(1);
  return (await waitingFor(member))[0];
}

export function approverSuite(newStore: () => ServeOptions) {
  test('a question outlasts a restart, and its answer says who gave it and when', async () => {
    const store = newStore();
    const first = await serveTeam(asker, store);
    const task = await first.bob.rpc.send('approver');
    await first.server.close();

    const { alice, bob, server } = await serveTeam(asker, store);
    const question = await questionFor(alice);
    expect(question).toEqual({
      id: expect.any(String),
      taskId: task.id,
      principal: 'user:bob',
      role: 'approver',
      askedAt: task.status.timestamp,
      text: 'Run pay with these arguments? Answer yes or no.\n7',
      parts: task.status.message.parts.slice(0, 2),
    });
    const answer = await alice.approve(question.id);
    const at = expect.stringMatching(/^\d{4}-.*Z$/);
    expect(answer).toEqual({
      id: question.id,
      role: 'approver',
      by: 'user:alice',
      at,
      approved: true,
    });
    const done = await bob.rpc.reaches(task.id, 'completed');
    expect(resultText(done)).toBe('user:alice true');
    expect(done.metadata[APPROVER_URI]).toEqual(answer);
    expect(done.history[2].metadata[APPROVER_URI]).toEqual(answer);
    expect(server.logged.filter(({ msg }) => msg === 'question answered')).toMatchObject([
      {
        taskId: task.id,
        principal: 'user:bob',
        by: 'user:alice',
        role: 'approver',
        approved: true,
      },
    ]);
    expect(await waitingFor(alice)).toEqual([]);
  });

  test('of many answers at once one counts, and no other approves the next question', async () => {
    const { alice, amir, bob } = await serveTeam(asker, newStore());
    const task = await bob.rpc.send('approver approver');
    const { id } = await questionFor(alice);
    const answers = await Promise.allSettled(
      [alice, amir, alice, amir].map((one) => one.approve(id)),
    );
    const [counted, ...more] = answers.flatMap((one) =>
      one.status === 'fulfilled' ? one.value : [],
    );
    expect(more).toEqual([]);

    const next = await questionFor(alice);
    expect(next.id).not.toBe(id);
    await expect(alice.approve(id)).rejects.toMatchObject({
      reason: 'QUESTION_CHANGED',
      message: expect.stringContaining(`${counted!.by} answered it at ${counted!.at}`),
    });
    await amir.deny(next.id);
    const done = await bob.rpc.reaches(task.id, 'completed');
    expect(resultText(done)).toBe(`${counted!.by} true,user:amir false`);
  });

  test('an answer that is sent again under its id is told what the first was, and does nothing', async () => {
    const { alice, amir, bob } = await serveTeam(asker, newStore());
    await bob.rpc.send('approver approver');
    const request = { id: (await questionFor(alice)).id, parts: [{ text: 'yes' }], messageId: 'm' };
    const send = (who, more = {}) => who.rpc.call('AnswerApproval', { ...request, ...more });
    const [first, copy] = await Promise.all([send(alice), send(alice)]);
    expect([first.result.by, copy.result]).toEqual(['user:alice', first.result]);
    const next = await questionFor(alice);
    expect((await send(alice)).result).toEqual(first.result);
    expect((await send(amir)).reason).toBe('QUESTION_CHANGED');
    expect((await send(alice, { parts: [{ text: 'no' }] })).reason).toBe('QUESTION_CHANGED');
    expect(await waitingFor(alice)).toEqual([next]);
    expect(stateOf(await bob.rpc.send('me', { messageId: 'm' }))).toBe('input_required');
  });

  test("a listing pages through all the caller's roles, oldest first, without their own tasks", async () => {
    const { bob, dana, carol } = await serveTeam(asker, newStore());
    const wanted: string[] = [];
    for (const role of ['approver', 'writer', 'writer', 'approver', 'writer']) {
      wanted.push((await carol.rpc.send(role)).id);
      for (const other of [role, role, role]) await dana.rpc.send(other);
      for (const other of ['finance', 'me']) await bob.rpc.send(other);
    }
    await carol.cancelTask(wanted.splice(2, 1)[0]!);
    const first = await dana.listApprovals({ pageSize: 2 });
    const second = await dana.listApprovals({ pageSize: 2, pageToken: first.nextPageToken });
    expect([...first.approvals, ...second.approvals].map(({ taskId }) => taskId)).toEqual(wanted);
    expect(second.nextPageToken).toBe('');
    await expect(bob.listApprovals({ pageToken: first.nextPageToken })).rejects.toThrow(
      'pageToken',
    );
  });
}
