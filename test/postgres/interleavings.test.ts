/** Two runtimes on one schema. Each test holds back one answer of the store, to open a narrow window. */
import { expect, onTestFinished, test, vi } from 'vitest';
import { deferred } from '../../runtime/deferred.js';
import { newDatabase, openStore } from '../support/database.js';
import { puppet } from '../support/puppet.js';
import { stateOf } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';

const SESSION = { principal: 'user:alice', contextId: 'c' };
const IN_SESSION = { contextId: SESSION.contextId };

async function twoRuntimes(limits = {}) {
  const where = newDatabase();
  const start = async () => {
    const [agent, store] = [puppet(), await openStore(where)];
    onTestFinished(() => store.close());
    return { agent, ...(await startRuntime(agent, limits, store)) };
  };
  const [a, b] = [await start(), await start()];
  await expect.poll(() => a.store.replicas.others()).toBe(1);
  return { a, b };
}

/** The calls that `isHeld` picks are carried out, and answered only after `pass`. */
function holdAnswers(object: any, method: string, isHeld: (...args: any[]) => boolean) {
  const [real, reached, gate] = [object[method], deferred(), deferred()];
  object[method] = async (...args: unknown[]) => {
    const answer = await real(...args);
    if (isHeld(...args)) await (reached.resolve(), gate.promise);
    return answer;
  };
  onTestFinished(() => gate.resolve());
  return { reached: reached.promise, pass: () => gate.resolve() };
}

test('an answer keeps its place though its task is still leaving the replica that asked', async () => {
  const { a, b } = await twoRuntimes();
  const { id } = await a.start('first', IN_SESSION);
  const isPause = ({ task }) => task.state === 'TASK_STATE_INPUT_REQUIRED';
  const pause = holdAnswers(a.store.tasks, 'commit', isPause);
  const first = await a.agent.turn('first');
  first.end(first.inputRequired('Which?'));
  await pause.reached;

  await b.start('answer', { taskId: id });
  await b.start('later', IN_SESSION);
  let heard = 0;
  a.store.news.on('joined', () => heard++);
  await expect.poll(() => heard).toBeGreaterThan(2);
  pause.pass();
  await expect.poll(() => a.agent.texts().length + b.agent.texts().length).toBe(2);
  expect([...a.agent.texts(), ...b.agent.texts()]).toEqual(['first', 'answer']);
});

test('a task that comes in the middle of a takeover is stored behind those that were waiting', async () => {
  const { a, b } = await twoRuntimes({ keepQueued: true });
  const waiting: string[] = [];
  await a.start('running', IN_SESSION);
  for (const text of ['1', '2', '3']) waiting.push((await a.start(text, IN_SESSION)).id);
  const running = await a.agent.turn('running');
  const adoption = holdAnswers(b.store.tasks, 'get', (id) => waiting.includes(id));
  const closed = a.runtime.close(60_000);
  running.end();
  await Promise.all([closed, adoption.reached]);

  const { id } = await b.start('4', IN_SESSION);
  expect((await b.store.sessions.get(SESSION)).queue).toEqual([...waiting, id]);
  adoption.pass();
  for (const text of ['1', '2', '3', '4']) (await b.agent.turn(text)).end();
  expect(b.agent.texts()).toEqual(['1', '2', '3', '4']);
});

test("a guest's task that comes as the owner shuts down is left to another replica", async () => {
  const { a, b } = await twoRuntimes();
  const { id } = await a.start('running', IN_SESSION);
  const running = await a.agent.turn('running');
  let reads = 0;
  // The first read finds that it is a guest's, and the second is for its actor.
  const adoption = holdAnswers(a.store.tasks, 'get', (taskId) => taskId !== id && ++reads === 2);
  await b.start('guest', IN_SESSION);
  await adoption.reached;

  void a.runtime.close(0);
  a.clock.advance(1);
  await expect.poll(async () => stateOf(await b.get(id))).toBe('failed');
  running.end();
  adoption.pass();
  await expect.poll(() => a.agent.texts().length + b.agent.texts().length).toBe(2);
  for (const turn of a.agent.turns) turn.end();
  expect(b.agent.texts()).toEqual(['guest']);
});

test("an actor that has been replaced does not give its successor's session away", async () => {
  const { a } = await twoRuntimes();
  const { id } = await a.start('stuck', IN_SESSION);
  const stuck = await a.agent.turn('stuck');
  await a.cancel(id);
  // A session that was dropped and made again counts its epochs from the start.
  const again = { ...SESSION, state: 'idle' as const, epoch: 0, holder: null, queue: [] };
  const takeOver = vi.spyOn(a.store.sessions, 'takeOver').mockResolvedValueOnce([again]);
  const release = vi.spyOn(a.store.sessions, 'release');
  a.store.news.emit('vacant');
  await expect.poll(() => takeOver.mock.calls.length + release.mock.calls.length).toBe(2);
  await a.start('next', IN_SESSION);
  await a.agent.turn('next');

  release.mockClear();
  stuck.end();
  await expect.poll(() => a.runtime.operator.activity().slots.inUse).toBe(1);
  expect(release).not.toHaveBeenCalled();
});
