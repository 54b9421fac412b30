/** What the built command does with a database, and says of one that it cannot use. */
import { chownSync, cpSync, mkdirSync, readdirSync, statSync, symlinkSync } from 'node:fs';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { exportOf, importInto } from '../storage/moving.js';
import { launch, troupe, troupeServe } from '../support/command.js';
import { databaseStore, newDatabase, psql } from '../support/database.js';
import { folder, ROOT } from '../support/files.js';
import { authority } from '../support/keys.js';
import { PASSWORD, startPostgres } from '../support/postgres.js';
import { resultText, rpcClient, SECRET } from '../support/rpc.js';
import { freePort, startServer } from '../support/server.js';
import { linesOf, state } from '../support/stores.js';

const ECHO = { 'agent.mjs': "export default { description: 'x', run: (t) => t.text };" };

/** Its own, since these tests make roles, turn on TLS and crash it. Left alone, it would lose commits. */
let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  postgres = await startPostgres(['synchronous_commit = off', 'wal_writer_delay = 10s']);
});
afterAll(() => postgres.remove());

const newStore = () => databaseStore(newDatabase(postgres.url));
const run = (text: string) => psql(text, [], postgres.url);

const COMMANDS = [
  ['serve', 'agent.mjs', '--port=0'],
  ['state', 'info'],
  ['state', 'rebind', 'agent.mjs'],
];

async function expectRefusal(url: string, cause: RegExp, args: string[] = [], commands = COMMANDS) {
  const how = { cwd: folder(ECHO), env: { TROUPE_DATABASE_URL: url, TROUPE_SECRET: SECRET } };
  for (const words of commands) {
    const { code, stdout, stderr } = await troupe([...words, ...args], how);
    expect(stderr).toMatch(cause);
    expect([code, stdout, stderr]).toEqual([1, '', expect.stringMatching(/^troupe: .*\n$/)]);
    expect(stderr).not.toMatch(new RegExp(`${PASSWORD}|hunter`));
  }
}

test('ten replicas that start together on a new schema all serve it', async () => {
  const store = newStore();
  const how = { cwd: folder(ECHO), env: { ...store.env, TROUPE_SECRET: SECRET } };
  // They gather at the lock that guards the tables, so that they really do race.
  const gate = new pg.Client({ connectionString: postgres.url });
  await gate.connect();
  const lock = `troupe ${store.options.databaseSchema} schema`;
  await gate.query('SELECT pg_advisory_lock(hashtextextended($1, 0))', [lock]);
  const args = ['serve', 'agent.mjs', '--port=0', ...store.serveArgs];
  const replicas = Array.from({ length: 10 }, () => launch(args, how).output);
  const waiting = () => run("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted");
  await expect.poll(waiting, { timeout: 90_000, interval: 250 }).toHaveLength(10);
  await gate.end();
  for (const output of replicas) {
    await expect.poll(() => output.stdout || output.stderr).toMatch(/^http.*\n/);
    const task = await rpcClient(output.stdout.trim()).send('hello', { messageId: 'one' });
    expect(resultText(task)).toBe('hello');
  }
  expect(JSON.parse((await state(store, 'info -o json')).stdout)).toMatchObject({
    replicas: { length: 10 },
    tasks: { completed: 1 },
  });
}, 180_000);

test('a newer schema is refused, untouched', async () => {
  const { options, args } = newStore();
  await (await startServer(() => {}, options)).close();
  const manifest = `${options.databaseSchema}.manifest`;
  const before = await run(`UPDATE ${manifest} SET format = 3 RETURNING *, xmin`);
  await expectRefusal(postgres.url, /has format 3, .* upgrade a2a-troupe/, args);
  expect(await run(`SELECT *, xmin FROM ${manifest}`)).toEqual(before);
});

test.each<[string, (url: string) => string | Promise<string>, RegExp]>([
  ['another kind of URL', (url) => url.replace('postgres:', 'mysql:'), /must be like postgres:/],
  ['a / in the password', (url) => url.replace(PASSWORD, 'hunter/2'), /written as %40 %2F/],
  ['a # in the password', (url) => url.replace(PASSWORD, '12#hunter'), /written as %40 %2F/],
  ['no host', () => 'postgres://troupe:hunter2', /cannot be read/],
  [
    'a wrong password',
    (url) => url.replace(PASSWORD, 'hunter2'),
    /check the user and the password/,
  ],
  ['no password', (url) => url.replace(`:${PASSWORD}`, ''), /check the user and the password/],
  ['a missing database', (url) => `${url}_not`, /"postgres_not" does not exist; create it/],
  [
    'a port where nothing listens',
    async (url) => url.replace(/:\d+\//, `:${await freePort()}/`),
    /ECONNREFUSED.*that PostgreSQL is running/,
  ],
  ['a missing certificate', (url) => `${url}?sslrootcert=no.pem`, /cannot be read: .*no\.pem/],
])('%s gives one message, without the password', async (_, change, cause) => {
  expect.hasAssertions();
  await expectRefusal(await change(postgres.url), cause);
});

test('a certificate is checked, and the advice on one that is not trusted works', async () => {
  const secure = `${postgres.url}?sslmode=require`;
  await expectRefusal(secure, /turn TLS on in PostgreSQL/);
  const [ours, other] = [authority(), authority()];
  const { uid, gid } = statSync(postgres.root);
  for (const name of ['cert', 'key'] as const) {
    const path = join(postgres.root, name);
    writeFileSync(path, ours.server[name], { mode: 0o600 });
    chownSync(path, uid, gid);
    await run(`ALTER SYSTEM SET ssl_${name}_file = '${path}'`);
  }
  await run('ALTER SYSTEM SET ssl = on');
  await run('SELECT pg_reload_conf()');
  await expect.poll(() => run('SHOW ssl')).toEqual([{ ssl: 'on' }]);

  for (const url of [secure, `${secure}&sslrootcert=${other.certFile}`]) {
    await expectRefusal(url, /certificate.*add sslrootcert=FILE/);
  }
  const env = { TROUPE_DATABASE_URL: `${secure}&sslrootcert=${ours.certFile}` };
  const server = await troupeServe(['agent.mjs', ...newStore().args], { cwd: folder(ECHO), env });
  expect(resultText(await server.send('hello'))).toBe('hello');
});

test('a missing right is named, and owning the schema is enough', async () => {
  const { args, options } = newStore();
  await run("CREATE ROLE guest LOGIN PASSWORD 'hunter2'");
  const url = postgres.url.replace(`troupe:${PASSWORD}`, 'guest:hunter2');
  const advice = /permission denied.*guest needs CREATE on the database, or must own the schema/;
  await expectRefusal(url, advice, args, COMMANDS.slice(0, 1));
  await run(`CREATE SCHEMA ${options.databaseSchema} AUTHORIZATION guest`);
  const env = { TROUPE_DATABASE_URL: url };
  const server = await troupeServe(['agent.mjs', ...args], { cwd: folder(ECHO), env });
  expect(resultText(await server.send('hello'))).toBe('hello');

  const foreign = newStore();
  await (await startServer(() => {}, foreign.options)).close();
  await expectRefusal(url, /permission denied.*guest needs/, foreign.args);
});

test.each(['pg', 'pg-boss'])(
  'without %s, the message has the command to install it',
  async (name) => {
    const cwd = folder(ECHO);
    for (const part of ['dist', 'package.json']) {
      cpSync(join(ROOT, part), join(cwd, part), { recursive: true });
    }
    mkdirSync(join(cwd, 'node_modules'));
    for (const other of readdirSync(join(ROOT, 'node_modules')).filter((one) => one !== name)) {
      symlinkSync(join(ROOT, 'node_modules', other), join(cwd, 'node_modules', other));
    }
    const env = { TROUPE_DATABASE_URL: postgres.url, TROUPE_SECRET: SECRET };
    for (const words of COMMANDS) {
      const program = [process.execPath, 'dist/cli/main.js'];
      expect(await troupe(words, { cwd, env, program })).toMatchObject({
        code: 1,
        stderr: 'troupe: A database needs more packages; run: npm install pg pg-boss@12\n',
      });
    }
  },
);

test('a file with the URL is read as people save it, or its fault is named', async () => {
  const { options, args } = newStore();
  await (await startServer(() => {}, options)).close();
  const { url } = postgres;
  const infoWith = (content: string | Buffer) =>
    troupe(['state', 'info', '--database-url-file=url', ...args], {
      cwd: folder({ url: content }),
    });
  for (const content of [
    `\ufeff${url}\r\n\r\n`,
    `\u00a0 "${url}"\n`,
    `# production\nexport DATABASE_URL='${url}'\n`,
    `\`\`\`\n${url}\n\`\`\`\n`,
  ]) {
    expect(await infoWith(content)).toMatchObject({ code: 0, stderr: '' });
  }
  for (const [content, message] of [
    ['\n', 'url holds no database URL'],
    [`${url}\n${url}`, 'url has 2 lines; it must hold the database URL alone, on one line'],
    [Buffer.from(`\ufeff${url}`, 'utf16le'), 'url must be saved as UTF-8'],
  ] as const) {
    expect(await infoWith(content)).toMatchObject({ code: 1, stderr: `troupe: ${message}\n` });
  }
});

test('with synchronous_commit off, a crash of PostgreSQL loses nothing that was told', async () => {
  const crash = async () => {
    await postgres.stop('immediate');
    await postgres.start();
  };
  const [served, imported] = [newStore(), newStore()];
  await run('CREATE TABLE others (n int)');
  const how = { cwd: folder(ECHO), env: served.env };
  const server = await troupeServe(['agent.mjs', ...served.args], how);
  const task = await server.send('told');
  await server.kill('SIGKILL');
  await run('INSERT INTO others VALUES (1)');
  await crash();
  expect(await run('SELECT FROM others')).toEqual([]);
  const text = await exportOf(served);
  expect(linesOf(text)[1].task).toEqual(task);

  await importInto(imported, text);
  await crash();
  expect(await exportOf(imported)).toBe(text);
});
