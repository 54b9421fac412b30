/** The rows that need PostgreSQL. */
import { setTimeout } from 'node:timers/promises';
import {
  DBOS,
  DURABLE,
  installed,
  ON_POSTGRESQL,
  ROOM_FOR_ALL,
  withServer,
} from './contestants.mjs';
import { withPostgres } from './database.mjs';
import { alternate, inParallel, lasting, median, timeOf, typicalTime } from './measure.mjs';
import { ratio, table, verdict } from './report.mjs';

const agent = 'steps-agent.mjs';

export function tenSteps({ rounds, scale }) {
  return withPostgres(async (database) => {
    const load = async (name, { client, usage }) => {
      const task = () => client.ask('add 10', '10 steps');
      await inParallel(64, lasting(scale(8000)), task);
      const read = async () => ({ ...(await database.totals()), own: (await usage('cpu')).cpuMs });
      const [before, began] = [await read(), performance.now()];
      const tasks = await inParallel(64, lasting(scale(8000)), task);
      const [seconds, after] = [(performance.now() - began) / 1000, await read()];
      const each = (total) => (after[total] - before[total]) / tasks;
      const ofDatabase = {
        'its CPU ms': each('cpuMs'),
        statements: each('statements'),
        'WAL KB': each('walBytes') / 1000,
        'stored KB': each('storedBytes') / 1000,
      };
      return {
        'tasks/s': tasks / seconds,
        'one client ms': await typicalTime(scale(200), task),
        'CPU ms/task': each('own'),
        ...(name !== DURABLE && ofDatabase),
      };
    };
    const samples = await alternate(rounds, installed([DURABLE, ON_POSTGRESQL, DBOS]), (name) =>
      withServer(name, (server) => load(name, server), {
        agent,
        flags: name.startsWith('Troupe') ? ROOM_FOR_ALL : [],
        env: name === DURABLE ? {} : database.newSchema(),
      }),
    );
    table(`Ten steps a task, 64 clients, with what each task costs ${database.name}`, samples);
    verdict('× DBOS on PostgreSQL', ratio(samples, 'tasks/s', ON_POSTGRESQL, DBOS), { atLeast: 1 });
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
    const figures = samples['Two replicas'];
    verdict('ms for an event', median(figures['event ms']), { atMost: 250 });
    verdict('ms for a cancel', median(figures['cancel ms']), { atMost: 250 });
    verdict('s for a takeover', Math.max(...figures['takeover s']), { atMost: 20 });
  });
}
