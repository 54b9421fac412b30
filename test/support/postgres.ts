/** A PostgreSQL for the tests: the one at TROUPE_TEST_DATABASE_URL, or one that they start. */
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import type { TestProject } from 'vitest/node';

const run = promisify(execFile);

/** Debian keeps the server's programs off the PATH. */
function program(name: string) {
  const debian = '/usr/lib/postgresql';
  const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => +b - +a) : [];
  const folders = [
    ...(process.env.PATH ?? '').split(delimiter),
    ...versions.map((version) => join(debian, version, 'bin')),
  ];
  const folder = folders.find((one) => existsSync(join(one, 'initdb')));
  if (folder) return join(folder, name);
  throw new Error('PostgreSQL was not found: install it, or set TROUPE_TEST_DATABASE_URL');
}

export function freePort() {
  return new Promise<number>((resolve) => {
    const server = createServer().listen(0, '127.0.0.1', () => {
      const { port } = server.address() as { port: number };
      server.close(() => resolve(port));
    });
  });
}

export const PASSWORD = 'pass-of-the-test-database';

/** A new server on loopback, with its default durability. `settings` are lines of its configuration. */
export async function startPostgres(settings: string[] = []) {
  const [root, port] = [mkdtempSync(join(tmpdir(), 'troupe-postgres-')), await freePort()];
  const data = join(root, 'data');
  // It will not run as root.
  const user = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;
  if (user) chownSync(root, user.uid, user.gid);
  const call = (name: string, ...args: string[]) =>
    run(program(name), args, { ...user, cwd: root });
  writeFileSync(join(root, 'password'), PASSWORD);
  await call(
    'initdb',
    '-D',
    data,
    '-U',
    'troupe',
    '--pwfile=password',
    '-A',
    'scram-sha-256',
    '-E',
    'UTF8',
    '--no-locale',
    '--no-sync',
  );
  const lines = [
    `port = ${port}`,
    "listen_addresses = '127.0.0.1'",
    "unix_socket_directories = ''",
  ];
  const configuration = [...lines, 'max_connections = 300', ...settings].join('\n');
  writeFileSync(join(data, 'postgresql.auto.conf'), configuration);
  const start = () => call('pg_ctl', 'start', '-w', '-D', data, '-l', join(root, 'log'));
  /** `immediate` is a crash. */
  const stop = (mode: 'fast' | 'immediate') => call('pg_ctl', 'stop', '-D', data, '-m', mode);
  await start();
  return {
    url: `postgres://troupe:${PASSWORD}@127.0.0.1:${port}/postgres`,
    root,
    start,
    stop,
    async remove() {
      await stop('immediate').catch(() => {});
      rmSync(root, { recursive: true, force: true });
    },
  };
}

export const newSchemaName = () => `test_${randomBytes(6).toString('hex')}`;

declare module 'vitest' {
  interface ProvidedContext {
    /** The tests were given no database, so a suite may start one of its own. */
    startsPostgres: boolean;
  }
}

/** Vitest's global set-up for the suites that need a database. */
export default async function setUp(project: TestProject) {
  project.provide('startsPostgres', !process.env.TROUPE_TEST_DATABASE_URL);
  if (process.env.TROUPE_TEST_DATABASE_URL) return undefined;
  const server = await startPostgres();
  process.env.TROUPE_TEST_DATABASE_URL = server.url;
  return () => server.remove();
}
