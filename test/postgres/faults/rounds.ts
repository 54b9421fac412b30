/** The faults, and a round of one: load, the fault, more load, and then the audit. */
import { rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, inject, onTestFinished, test } from 'vitest';
import { draw, isFinished, pick } from '../../faults/kill-rig.js';
import { databaseUrl } from '../../support/database.js';
import { DEEP, PATIENCE, Tally } from '../../support/depth.js';
import { startPostgres } from '../../support/postgres.js';
import { brief } from '../../support/rpc.js';
import { audit, type Work, workIn } from './audit.js';
import { Callers, describe, type Errand, insist } from './callers.js';
import { type AgentName, clientAt, type Cluster, type Replica, startCluster } from './cluster.js';

/** Of each fault, which makes 200 for each agent. */
const ROUNDS = DEEP ? 25 : 1;
const WANTED = ['tasks completed', 'webhook posts', 'sessions that moved'];

/** What takes longer than this is stuck. */
const soon = <T>(read: () => T, message: string) =>
  expect.poll(read, { message, timeout: 90_000, interval: 250 });

/** What a fault has to work with. */
interface Scene {
  round: number;
  cluster: Cluster;
  /** It is in the middle of work that is held. */
  victim: Replica;
  postgres: { stop(mode: 'fast' | 'immediate'): Promise<unknown>; start(): Promise<unknown> };
  /** Resolves once the others have seen the victim's held tasks to their end. */
  takeover: () => Promise<void>;
  /** Resolves once these replicas have stopped their held work, which nothing else would end. */
  givenUp: (replicas: Replica[]) => Promise<void>;
  release: () => void;
}

const cutOff = (how: (proxy: Replica['proxy']) => void) => async (scene: Scene) => {
  const { victim } = scene;
  how(victim.proxy);
  await scene.givenUp([victim]);
  await soon(() => victim.health(), 'its health').toBe(503);
  await scene.takeover();
  victim.proxy.cut('open');
};

/** In every other round it stays away until all replicas have given up. */
const restart = (mode: 'fast' | 'immediate', longRounds: number) => async (scene: Scene) => {
  const { cluster, postgres, round } = scene;
  await postgres.stop(mode);
  for (const replica of cluster.replicas) await soon(() => replica.health(), 'health').toBe(503);
  if (round % 2 === longRounds) await scene.givenUp(cluster.replicas);
  await postgres.start();
};

const FAULTS: Record<string, (scene: Scene) => Promise<void>> = {
  async 'kill -9'({ victim, takeover }) {
    await victim.process.kill('SIGKILL');
    await Promise.all([victim.start(), takeover()]);
  },
  async 'a freeze past the takeover'({ victim, takeover, release }) {
    victim.process.child.kill('SIGSTOP');
    await takeover();
    release();
    victim.process.child.kill('SIGCONT');
  },
  async 'connections that keep breaking'({ cluster }) {
    for (let cuts = 0; cuts < 40; cuts++) {
      pick(cluster.replicas).proxy.cut('open');
      await sleep(draw(200));
    }
  },
  'connections that are closed': cutOff((proxy) => proxy.cut()),
  'connections that fall silent': cutOff((proxy) => (proxy.mode = 'silent')),
  'a restart of PostgreSQL': restart('fast', 0),
  'a crash of PostgreSQL': restart('immediate', 1),
  async 'a rolling deploy'({ cluster, release }) {
    cluster.changeAgent();
    for (const replica of cluster.replicas) {
      const ended = replica.process.kill('SIGTERM');
      release();
      expect((await ended).code).toBe(0);
      await replica.start();
    }
  },
};

/** Other suites use the shared one. One that the tests were given is not theirs to restart. */
async function databaseFor(fault: string) {
  if (!fault.includes('PostgreSQL') || !inject('startsPostgres')) return { url: databaseUrl() };
  const own = await startPostgres();
  onTestFinished(() => own.remove());
  return { url: own.url, own };
}

const allProxiesOf = ({ replicas }: Cluster): Scene['postgres'] => ({
  stop: async () => replicas.forEach(({ proxy }) => proxy.cut()),
  start: async () => replicas.forEach(({ proxy }) => proxy.cut('open')),
});

/** Has some work begin that lasts until it is released, with other turns queued behind it. */
async function hold(cluster: Cluster, callers: Callers) {
  writeFileSync(join(cluster.cwd, 'hold'), '');
  // The proxies run in this process. Polling all earlier rounds' effects would starve them.
  const { size: earlier } = statSync(join(cluster.cwd, 'effects'));
  const kinds = cluster.agent === 'plain' ? ['held'] : ['read-held', 'pay-held'];
  const errands = callers.contexts.slice(0, 4).map((contextId, index) => {
    const kind = kinds[index % kinds.length];
    return callers.begin({
      kind,
      contextId,
      caller: 'alice',
      way: 'immediate',
      cancels: false,
      hasWebhook: true,
    });
  });
  const isHeld = ({ step, taskId, attempt }: Work) =>
    step.endsWith('held') && attempt === 1 && errands.some(({ shown }) => shown[0]?.id === taskId);
  const held = () => workIn(cluster.cwd, earlier).filter(isHeld);
  // A replica that starves just now loses its task before that can be held.
  const isOver = ({ heard }: Errand) =>
    heard.some((event) => ['failed', 'completed'].includes(brief(event)));
  const isYetToBegin = (errand: Errand) =>
    !isOver(errand) && !held().some(({ taskId }) => taskId === errand.shown[0]?.id);
  const missing = () => [...callers.errors, ...errands.filter(isYetToBegin).map(describe)];
  await soon(missing, 'work to be held').toEqual([]);
  for (let place = 0; place < 3; place++) {
    const queued = errands.map(({ contextId, caller, way }) =>
      callers.begin({ contextId, caller, way }),
    );
    await soon(() => queued.filter(({ shown }) => !shown[0]), 'turns to be queued').toEqual([]);
  }
  return held;
}

async function sceneOf(cluster: Cluster, callers: Callers) {
  const held = await hold(cluster, callers);
  const heldBy = (replicas: Replica[]) =>
    held().filter(({ replica }) => replicas.some(({ pid }) => pid === replica));
  const victim =
    cluster.replicas.find(({ pid }) => pid === held()[0]?.replica) ?? pick(cluster.replicas);
  const victims = heldBy([victim]);
  const witness = clientAt(cluster.replicas.find((one) => one !== victim)!.url, 'alice');
  const hasEnded = async ({ taskId }: Work) => isFinished(await insist(() => witness.get(taskId)));
  return {
    cluster,
    victim,
    takeover: () => soon(() => Promise.all(victims.map(hasEnded)), 'takeover').not.toContain(false),
    givenUp: (replicas: Replica[]) =>
      soon(() => heldBy(replicas).filter(({ ended }) => !ended), 'work that goes on').toEqual([]),
    release: () => rmSync(join(cluster.cwd, 'hold'), { force: true }),
  };
}

async function expectRest(cluster: Cluster, callers: Callers) {
  const leftOver = `
    SELECT 'task ' || id || ' ' || (record -> 'snapshot')::text AS what FROM troupe.tasks
    WHERE state NOT IN ('completed', 'failed', 'canceled')
    UNION ALL SELECT 'session ' || name FROM troupe.sessions
    WHERE owner IS NOT NULL OR vacant_since IS NOT NULL OR unfinished_tasks <> 0
    UNION ALL SELECT 'webhook of ' || task FROM troupe.webhooks WHERE is_owed OR sender IS NOT NULL
    UNION ALL SELECT 'letter for ' || task FROM troupe.letters
    UNION ALL SELECT count(*) || ' replicas' FROM troupe.replicas HAVING count(*) <> 3`;
  const open = () => Array.from(callers.open.values(), (describe) => describe());
  const stuck = async () => [...open(), ...(await cluster.query(leftOver))];
  await soon(stuck, 'what is stuck').toEqual([]);
  if (callers.errors[0]) throw callers.errors[0];
  for (const replica of cluster.replicas) await soon(() => replica.health(), 'health').toBe(200);
}

/** A fault that shows once in a hundred rounds must be understood from one failure. */
async function showScene(cluster: Cluster) {
  const scene = {
    tasks:
      await cluster.query(`SELECT id, session, state, place, is_loose, record ->> 'bootId' AS boot
      FROM troupe.tasks WHERE state IN ('submitted', 'working') ORDER BY session, place`),
    sessions: await cluster.query(`SELECT name, owner, epoch, vacant_since FROM troupe.sessions
      WHERE unfinished_tasks > 0`),
    replicas: await cluster.query('SELECT * FROM troupe.replicas'),
    logs: cluster.replicas.flatMap((replica) => replica.takeLog()),
  };
  process.stderr.write(`${JSON.stringify(scene, null, 1)}\n`);
}

export function faultRounds(agent: AgentName) {
  test.each(Object.keys(FAULTS))(
    'through %s, nothing told is lost, nothing runs twice and nothing is stuck',
    { timeout: PATIENCE },
    async (fault) => {
      const { url, own } = await databaseFor(fault);
      const cluster = await startCluster(agent, url);
      const tally = new Tally();
      onTestFinished(({ task }) =>
        task.result?.state === 'fail' ? showScene(cluster) : undefined,
      );
      cluster.webhooks.answer = () => (draw(30) === 0 ? 503 : 204);

      for (const round of tally.rounds(ROUNDS, WANTED)) {
        const [{ since }] = await cluster.query('SELECT now() AS since');
        const callers = new Callers(cluster, round);
        const scene = await sceneOf(cluster, callers);
        const victim = scene.victim.pid;
        callers.burst();
        await sleep(100 + draw(500));
        await FAULTS[fault]!({ ...scene, round, postgres: own ?? allProxiesOf(cluster) });
        scene.release();
        callers.burst();
        await sleep(1000);
        callers.stop();
        await expectRest(cluster, callers);
        await callers.close();

        const lost = [...cluster.takeOusted(), ...(fault === 'kill -9' ? [victim] : [])];
        const hasStopped = fault === 'a rolling deploy';
        await audit({ cluster, callers, tally, lost, hasStopped }, since.toISOString());
        cluster.webhooks.accepted.length = cluster.webhooks.attempts.length = 0;
        tally.step(`rounds of ${fault}`, 5);
      }
      expect(tally.missing(WANTED)).toEqual([]);
    },
  );
}
