/**
 * A Restate server of the benchmark's own, on loopback, with the benchmark's service behind it. Its
 * usage reports are off. It still asks GitHub for its latest release as it starts, which no setting
 * prevents: to keep that in, run the benchmark in a network namespace that has only loopback.
 */
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import { createJiti } from 'jiti';
import { Client } from './client.mjs';
import { RESTATE, RESTATE_NODE, RESTATE_SERVER, withServer } from './contestants.mjs';
import { cpuMsOf } from './measure.mjs';

const START_MS = 60_000;

/** Nothing of the user's environment, which could configure it. */
const settingsOf = (directory, [node, admin, ingress]) => ({
  DO_NOT_TRACK: 'true',
  RESTATE_BASE_DIR: directory,
  RESTATE_LOG_FILTER: 'error,octocrab=off',
  RESTATE_LISTEN_MODE: 'tcp',
  RESTATE_ADVERTISED_HOST: '127.0.0.1',
  RESTATE_BIND_IP: '127.0.0.1',
  RESTATE_BIND_ADDRESS: node,
  RESTATE_ADMIN__BIND_ADDRESS: admin,
  RESTATE_INGRESS__BIND_ADDRESS: ingress,
  // Its default: the log is synced before a step counts.
  RESTATE_LOG_SERVER__ROCKSDB_DISABLE_WAL_FSYNC: 'false',
  // On two cores its default of 24 takes over twice the CPU for a task.
  RESTATE_DEFAULT_NUM_PARTITIONS: String(Math.ceil(availableParallelism() / 2)),
});

/** As with Troupe and DBOS, a message that is sent again runs nothing. */
const INGRESS = {
  path: '/benchmark/send',
  headersFor: ({ message }) => ({ 'idempotency-key': message.messageId }),
};

async function register(admin, uri) {
  const response = await fetch(`http://${admin}/deployments`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ uri }),
  });
  assert.ok(response.ok, await response.text());
}

/** Its ports open before it is ready, and it does not say when it is. */
async function onceStarted(server, attempt) {
  for (const end = performance.now() + START_MS; ; await setTimeout(100)) {
    try {
      return await attempt();
    } catch (cause) {
      const hasEnded = server.exitCode !== null || server.signalCode !== null;
      if (hasEnded || performance.now() > end) throw new Error('Restate did not start', { cause });
    }
  }
}

/** The client calls Restate's own ingress, with nothing between. */
async function inFrontOf({ url, directory, usage }, work) {
  const { freePort } = await createJiti(import.meta.url).import('../support/postgres.ts');
  const ports = await Promise.all([freePort(), freePort(), freePort()]);
  const addresses = ports.map((port) => `127.0.0.1:${port}`);
  const [, admin, ingress] = addresses;
  const server = spawn(RESTATE_SERVER, ['--no-logo'], {
    env: settingsOf(directory, addresses),
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const exited = once(server, 'exit');
  const client = new Client(`http://${ingress}`, INGRESS);
  try {
    await onceStarted(server, () => register(admin, url));
    await onceStarted(server, () => client.ask('add 1', '1 steps'));
    return await work({ client, usage }, { totals: () => ({ cpuMs: cpuMsOf(server.pid) }) });
  } finally {
    await client.close();
    server.kill('SIGKILL');
    await exited;
  }
}

export function withRestate(work) {
  const how = { node: RESTATE_NODE, env: { RESTATE_LOGGING: 'ERROR' } };
  return withServer(RESTATE, (service) => inFrontOf(service, work), how);
}
