/** Each contestant is a process of its own, with authentication on where it has any. */
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Client, SECRET } from './client.mjs';

const here = (path) => join(import.meta.dirname, path);

export const TROUPE = here('../../dist/cli/main.js');
const serve = (agent = 'agent.mjs') => [TROUPE, 'serve', here(agent), '--port', '0'];

export const ROOM_FOR_ALL = ['--max-tasks-per-principal', '1000000', '--max-sessions', '1000000'];

const PROBE = ['--expose-gc', '--import', here('probe.mjs')];

export const DURABLE = 'Troupe, state directory';
export const ON_POSTGRESQL = 'Troupe, PostgreSQL';
export const DBOS = 'DBOS';
export const RESTATE = 'Restate';
export const IN_MEMORY = 'Troupe, in memory';
export const SDK_IN_MEMORY = 'SDK, in memory';
export const SDK_ON_SQLITE = 'SDK, SQLite';
export const BARE = 'Bare Koa';

const COMMANDS = {
  [DURABLE]: (directory, agent) => [...serve(agent), '--state-dir', directory],
  [ON_POSTGRESQL]: (_, agent) => serve(agent),
  [DBOS]: () => [here('peers/dbos-server.mjs')],
  [RESTATE]: () => [here('peers/restate-service.mjs')],
  [IN_MEMORY]: () => serve(),
  [SDK_IN_MEMORY]: () => [here('peers/sdk-server.mjs')],
  [SDK_ON_SQLITE]: (directory) => [here('peers/sdk-server.mjs'), directory],
  [BARE]: () => [here('bare-koa.mjs')],
};

/** The program alone: the package that wraps it reports each install to a third party. */
const RESTATE_PACKAGE = `@restatedev/restate-server-${process.platform}-${process.arch}`;
export const RESTATE_SERVER = here(`peers/node_modules/${RESTATE_PACKAGE}/bin/restate-server`);

const PACKAGES = {
  [SDK_ON_SQLITE]: 'better-sqlite3',
  [DBOS]: '@dbos-inc/dbos-sdk',
  [RESTATE]: RESTATE_PACKAGE,
};

export const PEERS = Object.keys(PACKAGES);

/** The Node of Restate's service alone, so that the rest can be measured on an older one. */
export const RESTATE_NODE = process.env.BENCH_RESTATE_NODE || process.execPath;

/** Only `npm run bench` installs the peers' packages: one has to be compiled, and one is large. */
export function whyAbsent(peer) {
  if (!existsSync(here(`peers/node_modules/${PACKAGES[peer]}`))) {
    return `${PACKAGES[peer]} is not installed; run npm ci --prefix test/bench/peers`;
  }
  if (peer !== RESTATE) return undefined;
  const version = execFileSync(RESTATE_NODE, ['-p', 'process.versions.node']).toString().trim();
  if (Number.parseInt(version) >= 22) return undefined;
  return `its SDK needs Node 22, not ${version}; set BENCH_RESTATE_NODE to the path of one`;
}

const scratch = mkdtempSync(join(tmpdir(), 'troupe-bench-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

export const newDirectory = () => join(mkdtempSync(join(scratch, 'run-')), 'state');

/** Starts a contestant, hands it to `work`, and stops it with `signal`. */
export async function withServer(name, work, how = {}) {
  const { directory = newDirectory(), flags = [], signal = 'SIGTERM', probed = true } = how;
  const [program, ...args] = COMMANDS[name](directory, how.agent);
  const child = fork(program, [...args, ...flags], {
    execPath: how.node,
    execArgv: [...(probed ? PROBE : []), ...process.execArgv],
    env: {
      ...process.env,
      TROUPE_SECRET: SECRET,
      TROUPE_SHUTDOWN_GRACE: '0',
      TROUPE_DATABASE_URL: undefined,
      BENCH_AHEAD_MS: how.aheadMs,
      ...how.env,
    },
    // Troupe logs each task as it does by default; nobody reads that here.
    stdio: ['ignore', 'pipe', name.startsWith('Troupe') ? 'ignore' : 'inherit', 'ipc'],
  });
  const exited = once(child, 'exit');
  const [url] = await Promise.race([once(createInterface(child.stdout), 'line'), exited]);
  if (typeof url !== 'string')
    throw new Error(`${name} did not start: ${child.spawnargs.join(' ')}`);
  const usage = async (what) => (child.send(what), (await once(child, 'message'))[0]);
  const client = new Client(url);
  try {
    return await work({ url, client, directory, usage, kill: (how) => child.kill(how) });
  } finally {
    await client.close();
    child.kill(signal);
    await exited;
    if (!how.directory) rmSync(directory, { recursive: true, force: true });
  }
}
