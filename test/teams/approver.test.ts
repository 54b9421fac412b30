import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { approvalRequest, connect, parseApproval, type Turn } from '../../index.js';
import { APPROVER_URI, ON_BEHALF_URI } from '../../machines/protocol/extensions.js';
import { testAgent } from '../../testing/index.js';
import { launch } from '../support/command.js';
import { newStateDir } from '../support/files.js';
import { call, calls, notingTool, startModel } from '../support/model.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { serveTeam } from '../support/team.js';
import { approverSuite, asker, questionFor, waitingFor } from './approver-suite.js';

const role = 'approver';
const outcomeFor = (member, id: string) => member.watchTask(id, { waitThrough: 'approvals' });

describe('in a state directory', () => {
  approverSuite(() => ({ stateDir: newStateDir() }));
});

describe('the one who asks', () => {
  test('cannot answer, even with the role, but sees whom it waits for and can cancel', async () => {
    const { dana, alice } = await serveTeam(asker);
    const paused = await dana.invoke(role).catch((error) => error);
    expect(paused).toMatchObject({ name: 'A2ATaskPausedError', role });
    const { id, taskId } = await questionFor(alice);
    expect(await waitingFor(dana)).toEqual([]);
    await expect(dana.approve(id)).rejects.toThrow('asks someone else who has the role');
    expect(await dana.rpc.trySend('yes', { taskId })).toMatchObject({
      status: 403,
      reason: 'ROLE_REQUIRED',
    });
    expect((await dana.getTask(taskId)).status).toEqual(paused.task.status);
    await dana.cancelTask(taskId);
    expect(await waitingFor(alice)).toEqual([]);
    await expect(alice.approve(id)).rejects.toThrow('it was withdrawn');
  });

  test('cannot pass for an approver, or name another role through an agent that quotes it', async () => {
    const { bob } = await serveTeam(asker);
    const metadata = { [APPROVER_URI]: { role: 'writer', by: 'user:alice' } };
    for (const fields of [{ metadata }, { parts: [{ text: 'x', metadata }] }]) {
      expect((await bob.rpc.trySend('x', fields)).reason).toBe('INVALID_PARAMS');
    }
  });

  test.each([true, false])(
    'can wait through approvals, up to its own question (streaming: %s)',
    async (streaming) => {
      const { server, alice, fred } = await serveTeam(asker);
      const auth = { scheme: 'bearer', provider: () => 'bob-secret' } as const;
      const bob = connect({ endpoint: server.url, auth, streaming, pollIntervalMs: 10 });
      onTestFinished(() => bob.close());
      const sent = bob.invoke('approver finance me', { waitThrough: 'approvals' }).catch((e) => e);
      const { id, taskId } = await questionFor(alice);
      const seen: string[] = [];
      const onEvent = ({ text }) => seen.push(text);
      const watched = bob.watchTask(taskId, { waitThrough: 'pauses', onEvent });
      await expect.poll(() => seen.join()).toContain('the role approver');
      await alice.approve(id);
      await fred.deny((await questionFor(fred)).id);
      expect(await sent).toMatchObject({ name: 'A2ATaskPausedError', role: undefined });
      await bob.continueTask(taskId, 'yes');
      expect((await watched).text).toBe('user:alice true,user:fred false,user:bob true');
    },
  );

  test('starts a new task with its next message in a conversation, or under --lenient', async () => {
    const { bob } = await serveTeam(asker, { lenient: true });
    const conversation = bob.conversation();
    const first = await conversation.send(role).catch((error) => error);
    const second = await conversation.send('me').catch((error) => error);
    expect(second).toMatchObject({ contextId: first.contextId, role: undefined });
    expect(second.taskId).not.toBe(first.taskId);
  });
});

describe('an approver', () => {
  test('must say yes or no to a request for approval, and may say anything to a question', async () => {
    const { bob, alice } = await serveTeam({
      description: 'Asks twice',
      resumable: true,
      async run(turn) {
        await turn.ask('ok', approvalRequest('pay', 7, { role }));
        return (await turn.ask('account', 'Which account?', { role })).text;
      },
    });
    const task = await bob.rpc.send('x');
    const { id } = await questionFor(alice);
    await expect(alice.answerApproval(id, 'yes, but')).rejects.toThrow('must say yes or no');
    await alice.deny(id, { reason: 'Too much' });
    await alice.answerApproval((await questionFor(alice)).id, 'DE-17');
    const done = await outcomeFor(bob, task.id);
    expect(done.text).toBe('DE-17');
    expect(JSON.stringify(await bob.getTask(task.id))).toContain('Too much');
  });

  test("starts a turn that has the caller's roles, and not the approver's", async () => {
    const { bob, alice } = await serveTeam((turn) =>
      turn.memo
        ? `${parseApproval(turn.message)} ${turn.caller.principal} ${turn.caller.roles.join()}`
        : turn.inputRequired(approvalRequest('pay', 7, { role }), 'asked'),
    );
    const { id } = await bob.rpc.send('x');
    await alice.approve((await questionFor(alice)).id);
    expect((await outcomeFor(bob, id)).text).toBe('true user:bob writer');
  });

  test('can be played in the test kit, through a crash, and is too late after the timeout', async () => {
    const agent = await testAgent({
      description: 'Asks',
      resumable: true,
      run: async (turn) => (await turn.ask('ok', 'Go?', { role, timeoutMs: 1000 })).by,
    });
    onTestFinished(() => agent.close());
    const alice = agent.as('user:alice', { roles: [role] });
    const tasks = [await agent.send('x'), await agent.send('y')];
    await agent.crash();
    const [first, second] = await waitingFor(alice);
    await alice.approve(first.id);
    expect((await agent.task(tasks[0]!.id)).text).toBe('user:alice');
    await agent.clock.advance('2s');
    await expect(alice.approve(second.id)).rejects.toThrow('withdrawn');
  });
});

test.each([
  [(turn: Turn) => turn.ask('a', 'Go?', { role: '' }), 'role must be the name of a role'],
  [(turn: Turn) => turn.ask('a', 'Go?', { roles: ['a'] } as any), 'did you mean role?'],
  [
    (turn: Turn) => turn.inputRequired(approvalRequest('a', 1, { rol: 'a' } as any)),
    'did you mean role?',
  ],
  [(turn: Turn) => turn.authRequired(approvalRequest('a', 1, { role })), 'use turn.inputRequired'],
])(
  'a slip in a role fails the task, and never leaves the answer to the caller: %#',
  async (run, cause) => {
    const { bob } = await serveTeam({ description: 'Slips', resumable: true, run });
    const task = await bob.rpc.send('x');
    expect([stateOf(task), statusText(task)]).toEqual(['failed', expect.stringContaining(cause)]);
  },
);

test('parseApproval reads words and data, and gives nothing for anything else', () => {
  const request = approvalRequest('a', 1);
  const data = (given) => ({ parts: [{ data: given }] });
  const answers = [
    ' Yes! ',
    data({ approved: true }),
    data({ approved: true, id: 'x' }),
    'no',
    [{ data: { approved: false } }],
    'yes, but',
    data({ approved: 'true' }),
  ];
  expect(answers.map((answer) => parseApproval(answer))).toEqual([
    true,
    true,
    true,
    false,
    false,
    undefined,
    undefined,
  ]);
  expect(parseApproval(data({ approved: true, id: 'x' }), request)).toBeUndefined();
});

describe.each([false, true])('a profile (resumable: %s)', (resumable) => {
  test('asks the role for one call and the caller for the next, and tells its model who denied', async () => {
    const [write, mail, pay] = [notingTool(), notingTool(), notingTool()];
    const wanted = calls(['write', {}], ['mail', {}], ['pay', { sum: 1 }], ['pay', { sum: 500 }]);
    const model = await startModel([wanted, 'Done']);
    const needsApproval = ({ sum }) => sum > 100 && { role: 'finance' };
    const tools = { write: write.tool, mail: mail.tool, pay: { ...pay.tool, needsApproval } };
    const approve = ['write', { tool: 'write', role }, 'mail'];
    const { bob, alice, fred } = await serveTeam(model.profile({ resumable, tools, approve }));
    const { id: taskId } = await bob.rpc.send('x');
    expect((await bob.rpc.trySend('yes', { taskId })).status).toBe(403);
    expect(write.ran).toEqual([]);
    await alice.approve((await questionFor(alice)).id);
    await expect(outcomeFor(bob, taskId)).rejects.toThrow('Run mail');
    await bob.rpc.send('yes', { taskId });
    await fred.deny((await questionFor(fred)).id);
    expect((await outcomeFor(bob, taskId)).text).toBe('Done');
    expect([write.ran, mail.ran, pay.ran]).toEqual([[{}], [{}], [{ sum: 1 }]]);
    expect(model.sent().at(-1)).toContain('Someone with the role finance denied');
  });

  test("passes up a role's pause from two subagents down, through a restart", async () => {
    const write = notingTool();
    const model = await startModel([
      call('middle', { task: 'a' }),
      call('inner', { task: 'b' }),
      call('write'),
      'c',
      'd',
      'Done',
    ]);
    const inner = model.profile({
      resumable,
      tools: { write: write.tool },
      approve: [{ tool: 'write', role }],
    });
    const middle = model.profile({ resumable, subagents: { inner } });
    const profile = model.profile({ resumable, subagents: { middle } });
    const stateDir = newStateDir();
    const first = await serveTeam(profile, { stateDir });
    const { id: taskId } = await first.dana.rpc.send('x');
    await first.server.close();
    const { dana, alice } = await serveTeam(profile, { stateDir });
    expect((await dana.rpc.trySend('yes', { taskId })).status).toBe(403);
    const { id, text } = await questionFor(alice);
    expect([text, write.ran]).toEqual([expect.stringContaining('middle: inner: Run write'), []]);
    await alice.approve(id);
    expect([(await outcomeFor(dana, taskId)).text, write.ran]).toEqual(['Done', [{}]]);
  });

  test('waits while a remote subagent asks a role at its own server', async () => {
    const child = await serveTeam(asker);
    const model = await startModel([call('far', { task: role }), 'Done']);
    const auth = { scheme: 'bearer', provider: () => 'dana-secret' };
    const a2a = { endpoint: child.server.url, auth };
    const far = { kind: 'profile', description: 'Far', a2a };
    const { bob } = await serveTeam(model.profile({ resumable, subagents: { far } }));
    const task = await bob.rpc.start('x');
    const events = await bob.rpc.subscribe(task.id, '1');
    while (
      !JSON.stringify(await events.next()).includes(
        'far: Waiting for someone with the role approver',
      )
    );
    expect(stateOf(await bob.getTask(task.id))).toBe('working');
    await child.alice.approve((await questionFor(child.alice)).id);
    expect(resultText(await bob.rpc.reaches(task.id, 'completed'))).toBe('Done');
    expect(model.sent().at(-1)).toBe('tool: user:alice true');
  });

  test('lets nobody approve, two servers down, what they asked for themselves', async () => {
    const model = await startModel([
      call('local', { task: 'a' }),
      call('far', { task: 'b' }),
      call('local', { task: 'c' }),
      call('far', { task: role }),
      'd',
      'e',
      'f',
      'Done',
    ]);
    const parentOf = ({ server }) => {
      const a2a = {
        endpoint: server.url,
        auth: { scheme: 'bearer', provider: () => 'carol-secret' },
      };
      const far = { kind: 'profile', description: 'Far', a2a };
      const local = model.profile({ resumable, subagents: { far } });
      return serveTeam(model.profile({ resumable, subagents: { local } }));
    };
    const child = await serveTeam(asker);
    const { dana } = await parentOf(await parentOf(child));
    const metadata = { [ON_BEHALF_URI]: Array(100).fill('padding') };
    const task = await dana.rpc.start('x', { metadata });
    const { id, taskId } = await questionFor(child.alice);
    await expect(child.dana.approve(id)).rejects.toThrow(
      /403.*a task of your own at another agent/,
    );
    expect(JSON.stringify(await child.carol.getTask(taskId))).not.toContain('dana');
    await child.alice.approve(id);
    expect(resultText(await dana.rpc.reaches(task.id, 'completed'))).toBe('Done');
  });

  test("counts that wait against the subagent's task_timeout only if it holds a slot", async () => {
    const child = await serveTeam(asker);
    const model = await startModel([call('far', { task: role }), 'Done']);
    const auth = { scheme: 'bearer', provider: () => 'dana-secret' };
    const a2a = { endpoint: child.server.url, auth, taskTimeout: '1s' };
    const far = { kind: 'profile', description: 'Far', a2a };
    const { bob } = await serveTeam(model.profile({ resumable, subagents: { far } }));
    const task = await bob.rpc.start('x');
    const { id } = await questionFor(child.alice);
    if (resumable) await setTimeout(2500).then(() => child.alice.approve(id));
    await bob.rpc.reaches(task.id, 'completed');
    expect(model.sent().at(-1)).toMatch(resumable ? 'user:alice true' : /task \S+ was canceled/);
    expect(await waitingFor(child.alice)).toEqual([]);
  });
});

test('a call that a role approved, and that a crash cut off, runs again only if the role says so', async () => {
  const write = notingTool(() => (write.ran.length === 1 ? new Promise(() => {}) : 'done'));
  const model = await startModel([call('write'), 'Done']);
  const fields = {
    resumable: true,
    tools: { write: write.tool },
    approve: [{ tool: 'write', role }],
  };
  const agent = await testAgent(model.profile(fields), { patienceMs: 200 });
  onTestFinished(() => agent.close());
  const alice = agent.as('user:alice', { roles: [role] });
  const { id } = await agent.send('x');
  await alice.approve((await questionFor(alice)).id);
  await expect.poll(() => write.ran).toHaveLength(1);
  await agent.crash();
  await expect(agent.answer(id, 'yes')).rejects.toThrow('asks someone else');
  const again = await questionFor(alice);
  expect([again.text, write.ran]).toEqual([expect.stringContaining('was cut off'), [{}]]);
  await alice.approve(again.id);
  expect([(await agent.watchTask(id)).text, write.ran]).toEqual(['Done', [{}, {}]]);
});

describe('a retry that keeps its steps', () => {
  /** The step that its text names fails once. */
  async function failed(text: string) {
    const ran: string[] = [];
    const team = await serveTeam(
      {
        description: 'Pays',
        resumable: true,
        async run(turn) {
          const step = (name: string, idempotent = false) =>
            turn.step(
              name,
              () => {
                if (ran.push(name) && name === text && ran.indexOf(name) === ran.length - 1)
                  throw new Error('down');
              },
              { idempotent },
            );
          if (!(await turn.ask('ok', approvalRequest('pay', 7), { role })).approved)
            return 'Denied';
          await step('look up', true);
          await step('pay');
          await step('mail');
          return 'Paid';
        },
      },
      { stateDir: newStateDir() },
    );
    const { id } = await team.bob.rpc.send(text);
    await team.alice.approve((await questionFor(team.alice)).id);
    await team.bob.rpc.reaches(id, 'failed');
    return {
      ...team,
      ran,
      retry: () => team.bob.retryTask(id, { keepSteps: true, waitThrough: 'approvals' }),
    };
  }

  test.each([
    ['approve', 'Paid', ['look up', 'pay', 'pay', 'mail']],
    ['deny', 'Denied', ['look up', 'pay']],
  ] as const)(
    'asks the role again before it repeats what the role allowed: %s',
    async (verdict, text, all) => {
      const { alice, ran, retry } = await failed('pay');
      const retried = retry();
      const { id } = await questionFor(alice);
      expect(ran).toEqual(['look up', 'pay']);
      await alice[verdict](id);
      expect([(await retried).text, ran]).toEqual([text, all]);
    },
  );

  test.each(['look up', 'mail'])('keeps the answer if it was "%s" that failed', async (step) => {
    const { ran, retry } = await failed(step);
    expect([(await retry()).text, ran.filter((name) => name === 'pay')]).toEqual(['Paid', ['pay']]);
  });

  test("asks again for a profile's approved call that --turn-timeout cut off", async () => {
    const write = notingTool(
      (_, { abortSignal }) => write.ran.length > 1 || once(abortSignal, 'abort'),
    );
    const model = await startModel([call('write'), 'Done']);
    const fields = {
      resumable: true,
      tools: { write: write.tool },
      approve: [{ tool: 'write', role }],
    };
    const agent = await testAgent(model.profile(fields), {
      turnTimeoutMs: 60_000,
      patienceMs: 200,
    });
    onTestFinished(() => agent.close());
    const alice = agent.as('user:alice', { roles: [role] });
    const { id } = await agent.send('x');
    await alice.approve((await questionFor(alice)).id);
    await expect.poll(() => write.ran).toHaveLength(1);
    await agent.clock.advance('2m');
    const retried = agent.retryTask(id, { keepSteps: true, waitThrough: 'approvals' });
    const again = await questionFor(alice);
    expect(write.ran).toHaveLength(1);
    await alice.approve(again.id);
    expect([(await retried).text, write.ran]).toEqual(['Done', [{}, {}]]);
  });
});

test('troupe chat waits for the role, and gives its next line to no question of theirs', async () => {
  const { server, alice } = await serveTeam(asker);
  const env = { TROUPE_CLIENT_SECRET: 'dana-secret' };
  const chat = launch(['chat', '-a', server.url], { env, input: 'approver me\nyes\n' });
  await alice.deny((await questionFor(alice)).id);
  expect(await chat.ended).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('user:alice false,user:dana true'),
  });
});

test("an approval's id outlasts a wait that wakes its task meanwhile", async () => {
  const agent = await testAgent({
    description: 'Asks while it sleeps',
    resumable: true,
    async run(turn) {
      const [answer] = await Promise.all([
        turn.ask('ok', 'OK?', { role }),
        turn.sleep('nap', 1000),
      ]);
      return answer.by;
    },
  });
  const alice = agent.as('user:alice', { roles: [role] });
  const task = await agent.send('go');
  const { id } = await questionFor(alice);
  await agent.clock.advance('2s');
  await alice.approve(id);
  expect((await outcomeFor(agent, task.id)).text).toBe('user:alice');
});

test("a hand-written subagent's ask reaches the role", async () => {
  const model = await startModel([call('asker', { task: role }), 'Done']);
  const { bob, alice } = await serveTeam(model.profile({ resumable: true, subagents: { asker } }));
  const { id } = await bob.rpc.send('x');
  await alice.deny((await questionFor(alice)).id);
  await outcomeFor(bob, id);
  expect(model.sent().at(-1)).toBe('tool: user:alice false');
});

test.each([
  [[{ tool: 'write' }], 'role is missing|role must be'],
  [[{ write: role }], 'write is an unknown key; write \\{ tool'],
  [[{ tool: 'wrote', role }], 'did you mean write'],
  [
    [
      { tool: 'write', role },
      { tool: 'write', role: 'finance' },
    ],
    'two roles',
  ],
])('approve: %j stops the start', async (approve, cause) => {
  const profile = (await startModel()).profile({ tools: { write: notingTool().tool }, approve });
  await expect(serveTeam(profile)).rejects.toThrow(new RegExp(cause));
});
