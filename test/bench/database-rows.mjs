/** The rows that need PostgreSQL. */
import { setTimeout } from 'node:timers/promises';
import { DBOS, DURABLE, ON_POSTGRESQL, RESTATE, ROOM_FOR_ALL, withServer } from './contestants.mjs';
import { withPostgres } from './database.mjs';
import { alternate, inParallel, lasting, median, timeOf, typicalTime } from './measure.mjs';
import { compare, ratio, table } from './report.mjs';
import { withRestate } from './restate.mjs';

const agent = 'steps-agent.mjs';

/** `engine` is the server behind the contestant's own process, if it has one. */
async function inTenSteps(scale, { client, usage }, engine) {
  const task = () => client.ask('add 10', '10 steps');
  await inParallel(64, lasting(scale(8000)), task);
  const read = async () => ({ ...(await engine?.totals()), own: (await usage('cpu')).cpuMs });
  const [before, began] = [await read(), performance.now()];
  const tasks = await inParallel(64, lasting(scale(8000)), task);
  const [seconds, after] = [(performance.now() - began) / 1000, await read()];
  const each = (total) => (after[total] - before[total]) / tasks;
  const figures = {
    'tasks/s': tasks / seconds,
    'one client ms': await typicalTime(scale(200), task),
    'CPU ms/task': each('own'),
    "its server's CPU ms": each('cpuMs'),
    statements: each('statements'),
    'WAL KB': each('walBytes') / 1000,
    'stored KB': each('storedBytes') / 1000,
  };
  return Object.fromEntries(Object.entries(figures).filter(([, value]) => !Number.isNaN(value)));
}

export function tenSteps({ rounds, scale, present }) {
  return withPostgres(async (database) => {
    const measure = (server, engine) => inTenSteps(scale, server, engine);
    const onDatabase = (name, flags) =>
      withServer(name, (server) => measure(server, database), {
        agent,
        flags,
        env: database.newSchema(),
      });
    const cases = {
      [DURABLE]: () => withServer(DURABLE, measure, { agent, flags: ROOM_FOR_ALL }),
      [ON_POSTGRESQL]: () => onDatabase(ON_POSTGRESQL, ROOM_FOR_ALL),
      [DBOS]: () => onDatabase(DBOS),
      [RESTATE]: () => withRestate(measure),
    };
    const samples = await alternate(rounds, present(Object.keys(cases)), (name) => cases[name]());
    table(
      `Ten steps a task, 64 clients, with what each costs ${database.name} or Restate`,
      samples,
    );
    // Both are NaN, and so not measured, unless both peers ran.
    const against = (figure) =>
      [DBOS, RESTATE].map((peer) => ratio(samples, figure, DURABLE, peer));
    const faster = 'against the faster of DBOS and Restate';
    compare(`Tasks a second, state directory, ${faster}`, Math.min(...against('tasks/s')));
    compare(`One client's wait, state directory, ${faster}`, Math.max(...against('one client ms')));
    const onOne = (figure) => ratio(samples, figure, ON_POSTGRESQL, DBOS);
    compare('Tasks a second, PostgreSQL, against DBOS', onOne('tasks/s'));
    compare("One client's wait, PostgreSQL, against DBOS", onOne('one client ms'));
  });
}

export function replicas({ rounds, scale }) {
  return withPostgres(async (database) => {
    async function measure(one, other) {
      const lags = { event: [], cancel: [] };
      for (let count = 0; count < scale(100); count++) {
        const { id } = await one.client.start('tick');
        lags.event.push(await other.client.lagOf(id));
        lags.cancel.push(await timeOf(() => other.client.call('CancelTask', { id })));
      }
      await inParallel(64, lasting(scale(2000)), () => one.client.ask('add 10', '10 steps'));
      const busy = (await database.totals()).connections;
      await setTimeout(scale(12_000));
      const [before, seconds] = [await database.totals(), Math.max(1, scale(20))];
      await setTimeout(1000 * seconds);
      const { statements, connections } = await database.totals();

      const { id } = await one.client.start('hang');
      await setTimeout(500);
      const takeover = await timeOf(async () => {
        one.kill('SIGKILL');
        while ((await other.client.stateOf(id)) !== 'TASK_STATE_FAILED') await setTimeout(50);
      });
      return {
        'event ms': median(lags.event),
        'worst event ms': Math.max(...lags.event),
        'cancel ms': median(lags.cancel),
        'worst cancel ms': Math.max(...lags.cancel),
        'takeover s': takeover / 1000,
        'idle statements/s each': (statements - before.statements) / seconds / 2,
        'idle connections each': connections / 2,
        'connections, one busy': busy,
      };
    }
    const samples = await alternate(rounds, ['Two replicas'], () => {
      const how = { agent, env: database.newSchema() };
      return withServer(
        ON_POSTGRESQL,
        (one) => withServer(ON_POSTGRESQL, (other) => measure(one, other), how),
        how,
      );
    });
    table(`From one replica to another, on ${database.name}`, samples);
  });
}
