import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../index.js';
import { Deliveries } from '../../runtime/push/deliveries.js';
import { contentsOf, newStateDir } from '../support/files.js';
import { samplesIn, scrape } from '../support/metrics.js';
import { BINDINGS, officialClient } from '../support/official-clients.js';
import { never, resumable } from '../support/resumable.js';
import { message, resultText, rpcClient, SECRET, stateOf } from '../support/rpc.js';
import { startServer, TWO_CALLERS } from '../support/server.js';
import { counting, startSet } from '../support/sets.js';

const [one, two] = [counting('one'), counting('two')];
const CARD = '/.well-known/agent-card.json';

/** Tells `urls` of its callback, and answers with what arrives there. */
const waiting = (urls: string[]) =>
  resumable(async (turn) => {
    const callback = await turn.callback('paid');
    await turn.step('tell', () => urls.push(callback.url));
    return JSON.stringify(await callback.wait());
  });

test('each agent has its own tasks, sessions and message ids', async () => {
  const { at } = await startSet({ one, two });
  const same = { contextId: 'c', messageId: 'm' };
  const first = await at('one').send('hi', same);
  expect(resultText(await at('one').send('hi', { contextId: 'c' }))).toBe('one 2');
  expect(resultText(await at('two').send('hi', same))).toBe('two 1');
  expect((await at('two').call('GetTask', { id: first.id })).reason).toBe('TASK_NOT_FOUND');
  expect((await at('two').list()).tasks).toHaveLength(1);
});

test.each(BINDINGS)(
  'the official client reaches the agent whose card it read: %s',
  async (binding) => {
    const { url } = await startSet({ one, two }, { grpcPort: 0 });
    for (const name of ['one', 'two']) {
      const client = await officialClient(binding, `${url}/${name}/`);
      const { task } = await client.send({ message: message('hi') });
      expect(resultText(await client.get({ id: task.id }))).toBe(`${name} 1`);
    }
  },
);

test("over gRPC a request's tenant names the agent, and so does its task's locator", async () => {
  const locating = { ...two, run: (turn) => turn.lineage.task.tenant };
  const { url } = await startSet({ one, two: locating }, { grpcPort: 0 });
  const client = await officialClient('GRPC', `${url}/two/`);
  expect(resultText((await client.send({ message: message('hi') })).task)).toBe('two');
  await expect(client.list({ tenant: 'three' })).rejects.toThrow(/tenant must name .*: one, two/);
});

test('connect() takes the URL of one agent', async () => {
  const { url } = await startSet({ one, two });
  const auth = { scheme: 'bearer' as const, provider: () => SECRET };
  const remote = connect({ endpoint: `${url}/two`, auth });
  onTestFinished(() => remote.close());
  expect((await remote.invoke('hi')).text).toBe('two 1');
});

test('/ lists the cards, to those who may read a card', async () => {
  const { url, read } = await startSet({ one, two: counting('two', { name: 'Second' }) });
  const { agents } = await read('/');
  expect(agents).toEqual(
    ['one', 'two'].map((name) => ({
      name,
      description: `Says ${name}`,
      url: `${url}/${name}`,
      cardUrl: `${url}/${name}${CARD}`,
    })),
  );
  expect([(await read(`/one${CARD}`)).name, (await read(`/two${CARD}`)).name]).toEqual([
    'one',
    'Second',
  ]);
  expect((await fetch(url)).status).toBe(401);
  expect((await fetch((await startSet({ one }, { publicCard: true })).url)).status).toBe(200);
  const alone = await startServer(one);
  expect((await fetch(alone.url, { headers: alone.headers })).status).toBe(404);
});

test('cards are under the public URL, whether or not a proxy removes its path', async () => {
  const { read } = await startSet({ one }, { publicUrl: 'https://agents.test/team/' });
  for (const prefix of ['', '/team']) {
    const card = await read(`${prefix}/one${CARD}`);
    expect(card.supportedInterfaces[0].url).toBe('https://agents.test/team/one/a2a');
    expect((await read(`${prefix}/`)).agents[0].url).toBe('https://agents.test/team/one');
  }
});

test('/healthz, /metrics and the log are shared, and the last two name the agent', async () => {
  const server = await startSet({ one, two });
  await server.at('two').send('hi');
  expect(await server.read('/healthz')).toEqual({ status: 'ok' });
  expect(samplesIn(await scrape(server))).toMatchObject({
    'troupe_tasks{agent="one",state="completed"}': 0,
    'troupe_tasks{agent="two",state="completed"}': 1,
    'troupe_turn_seconds_count{agent="one"}': 0,
    'troupe_turn_seconds_count{agent="two"}': 1,
    'troupe_storage_errors_total{agent="one"}': 0,
  });
  expect(server.logged.filter(({ taskId }) => taskId)).toMatchObject([{ agent: 'two' }]);
});

test("one agent's turns take no slot of another", async () => {
  const { at } = await startSet({ stuck: { ...one, run: never }, two }, { maxConcurrency: 1 });
  await at('stuck').reaches((await at('stuck').start('hi')).id, 'working');
  expect(resultText(await at('two').send('hi'))).toBe('two 1');
});

test('a callback, a signal and a resume each find the agent that has the task', async () => {
  const urls: string[] = [];
  const locked = {
    ...one,
    run: (turn) => (turn.text === 'key' ? 'in' : turn.authRequired('Key?')),
  };
  const server = await startSet({ one, pay: waiting(urls), locked });
  const pay = server.at('pay');
  const called = await pay.start('go');
  await expect.poll(() => urls).toEqual([expect.stringContaining(`${server.url}/pay/callbacks/`)]);
  const post = (url: string) => fetch(url, { method: 'POST', body: 'posted' });
  expect((await post(urls[0]!.replace('/pay/', '/one/'))).status).toBe(404);
  await post(urls[0]!);
  expect(resultText(await pay.reaches(called.id, 'completed'))).toBe('"posted"');

  const signaled = await pay.start('go');
  await server.signal(signaled.id, 'paid', 7);
  expect(resultText(await pay.reaches(signaled.id, 'completed'))).toBe('7');
  await expect(server.signal(signaled.id, 'paid')).rejects.toThrow('it is completed');

  const { id } = await server.at('locked').send('go');
  await server.resume(id, 'key');
  expect(resultText(await server.at('locked').reaches(id, 'completed'))).toBe('in');
  await expect(server.resume('nobody')).rejects.toMatchObject({ reason: 'TASK_NOT_FOUND' });
});

test("erase removes a principal's tasks with every agent, or one task wherever it is", async () => {
  const server = await startSet({ one, two }, { auth: TWO_CALLERS });
  const [first, second] = [server.at('one'), server.at('two')];
  const [, , { id: taskId }] = [
    await first.send('a'),
    await second.send('b'),
    await second.send('c'),
  ];
  const principal = 'user:alice';
  expect(await server.erase({ principal, taskId })).toMatchObject({ tasks: 1 });
  expect(await server.erase({ principal })).toMatchObject({ tasks: 2 });
  expect([(await first.list()).tasks, (await second.list()).tasks]).toEqual([[], []]);
});

test("adding or removing an agent leaves the others' state alone", async () => {
  const stateDir = newStateDir();
  const turnOf = async (agents, name: string) => {
    const server = await startSet(agents, { stateDir });
    const task = await server.at(name).send('hi', { contextId: 'c' });
    await server.close();
    return resultText(task);
  };
  expect(await turnOf({ one, two }, 'two')).toBe('two 1');
  const left = contentsOf(join(stateDir, 'two'));
  expect(await turnOf({ one, three: counting('three') }, 'one')).toBe('one 1');
  expect(contentsOf(join(stateDir, 'two'))).toEqual(left);
  expect(await turnOf({ two }, 'two')).toBe('two 2');
  expect(await turnOf({ two, one }, 'one')).toBe('one 2');
});

test('a changed agent is refused by name, and nothing is written for any', async () => {
  const stateDir = newStateDir();
  await (await startSet({ one, two }, { stateDir })).close();
  const before = contentsOf(join(stateDir, 'one'));
  const changed = { added: one, one, two: { ...two, version: '2' } };
  await expect(startSet(changed, { stateDir })).rejects.toThrow(
    /^agent two: state directory .*two belongs to a different agent: .*rebind\(agent, \{ stateDir: ".*two"/,
  );
  expect(readdirSync(stateDir)).toEqual(['one', 'two']);
  expect(contentsOf(join(stateDir, 'one'))).toEqual(before);
  const { logged } = await startSet(changed, { stateDir, onChange: 'adopt' });
  expect(logged).toMatchObject([{ agent: 'two', msg: 'adopted the changed agent' }]);
});

test("when one agent's recovery fails, no other has run, adopted a change or kept its lock", async () => {
  const stateDir = newStateDir();
  const run = vi.fn<(turn) => unknown>((turn) => turn.step('cut', never, { idempotent: true }));
  const first = await startSet({ one: resumable(run), two }, { stateDir });
  const { id } = await first.at('one').start('go');
  await expect.poll(() => run).toHaveBeenCalledOnce();
  await first.close({ graceMs: 0 });

  const start = vi.spyOn(Deliveries.prototype, 'start');
  onTestFinished(() => start.mockRestore());
  start.mockResolvedValueOnce().mockRejectedValueOnce(new Error('no disk'));
  const changed = { one: resumable(run, { version: '2' }), two };
  await expect(startSet(changed, { stateDir, onChange: 'adopt' })).rejects.toThrow(
    /two could not be recovered: no disk/,
  );
  expect(run).toHaveBeenCalledOnce();
  const again = await startSet({ one: resumable(() => 'went on'), two }, { stateDir });
  expect(resultText(await again.at('one').reaches(id, 'completed'))).toBe('went on');
});

test("one agent's directory and a set's are not taken for each other", async () => {
  const [alone, several] = [newStateDir(), newStateDir()];
  await (await startServer(one, { stateDir: alone })).close();
  await expect(startSet({ one, two }, { stateDir: alone })).rejects.toThrow('served alone');
  expect(existsSync(join(alone, 'one'))).toBe(false);

  const set = await startSet({ one, two }, { stateDir: several });
  const { id } = await set.at('two').send('hi');
  await set.close();
  await expect(startServer(two, { stateDir: several })).rejects.toThrow(
    'a set of agents (one, two)',
  );
  expect(readdirSync(several)).toEqual(['one', 'two']);
  const taken = await startServer(two, { stateDir: join(several, 'two') });
  expect(stateOf(await taken.get(id))).toBe('completed');
});

test('a callback that was given out alone still arrives once its agent is in a set', async () => {
  const [stateDir, urls] = [newStateDir(), [] as string[]];
  const alone = await startServer(waiting(urls), { stateDir: join(stateDir, 'pay') });
  const { id } = await alone.start('go');
  await expect.poll(() => urls).toHaveLength(1);
  await alone.close();
  const { url } = await startSet({ one, pay: waiting(urls) }, { stateDir });
  await fetch(urls[0]!.replace(alone.url, url), { method: 'POST', body: 'late' });
  expect(resultText(await rpcClient(`${url}/pay`).reaches(id, 'completed'))).toBe('"late"');
});

test.each([
  [{ '../up': one }, '"../up" cannot name an agent'],
  [{ '': one }, '"" cannot name an agent'],
  [{ 'troupe.json': one }, 'cannot name an agent'],
  [{ Metrics: one }, "/Metrics is the server's own"],
  [{ 'a-b': one, A_b: two }, 'the names a-b and A_b differ only in case, or in - and _'],
  [{ one, two: { description: 'No run' } }, 'agent two: an agent is an object with'],
  [{ one, two: undefined }, 'agent two: an agent is an object with'],
])('a set is refused with the cause: %o', async (agents, cause) => {
  await expect(startSet(agents as any)).rejects.toThrow(cause);
});

test('an agent may be named as a route of an agent is', async () => {
  const names = ['a2a', 'rest', 'callbacks', 'run', 'kind'];
  const { at } = await startSet(Object.fromEntries(names.map((name) => [name, counting(name)])));
  for (const name of names) expect(resultText(await at(name).send('hi'))).toBe(`${name} 1`);
});
