import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { troupe, troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { resultText, rpcClient, SECRET, stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const agent = (run: string) => `{ description: 'd', run: ${run} }`;
const FILES = {
  'one.ts': `export const one = ${agent('(turn: any): string => turn.principal')};`,
  'two.ts': `export const a = ${agent('() => "a"')}, b = ${agent('() => "b"')};`,
  'none.ts': 'export const x = 1;',
  'broken.ts': '\nexport const = ;',
  'throws.ts': `throw new Error('bad key ' + process.env.TROUPE_SECRET);`,
  'stray.ts': `Promise.reject(new Error('bad key ' + process.env.TROUPE_SECRET));
    await new Promise(() => setInterval(() => {}, 1000));`,
  'stuck.ts': 'await new Promise(() => {});',
  'stuck.mjs': 'await new Promise(() => {});',
  'unset.yaml': '- { principal: a, secret_env: PATH }\n- { principal: b, secret_env: b_token }\n',
  'mute.ts': 'export default { run() {} };',
  'callers.yaml': '- principal: a\n  secret: hunter2\n',
};

test.each([
  ['missing.ts', {}, 'there is no agent file missing.ts'],
  ['one.ts/agent.ts', {}, /the agent file one.ts\/agent.ts cannot be read: .*not a directory/],
  ['broken.ts', {}, /broken.ts cannot be loaded: .*broken.ts:2:13/],
  ['throws.ts', {}, 'bad key [redacted]'],
  ['stray.ts', {}, 'stray.ts left an error unhandled as it loaded: bad key [redacted]'],
  ['stuck.ts', {}, /stuck.ts cannot be loaded: a top-level await .* never ends/],
  ['stuck.mjs', {}, /stuck.mjs cannot be loaded: a top-level await .* never ends/],
  ['none.ts', {}, 'exports no agent'],
  ['two.ts', {}, 'exports several agents; give --entry one of: a, b'],
  ['two.ts --entry c', {}, 'has no agent named c'],
  ['mute.ts', {}, "the agent's description is required"],
  ['one.ts', { TROUPE_SECRET: undefined }, 'no credential'],
  ['one.ts --secret-file x', {}, '--secret-file and TROUPE_SECRET are given'],
  ['one.ts --secret-file x', { TROUPE_SECRET: '' }, 'the secret file x cannot be read'],
  ['one.ts --secret hunter2', {}, 'Unknown argument: secret'],
  ['one.ts --credentials-file callers.yaml', { TROUPE_SECRET: '' }, 'entry 1: unknown key secret'],
  ['one.ts --credentials-file unset.yaml', { TROUPE_SECRET: '' }, /caller "b": .* not set/],
  ['one.ts --host 0.0.0.0', {}, '--public-url must say'],
  ['one.ts --host 0.0.0.0 --allow-unauthenticated', { TROUPE_SECRET: '' }, 'loopback only'],
  ['one.ts --heartbeat soon', {}, '--heartbeat must be a duration such as 500ms'],
  ['one.ts --port 1 --port 2', {}, '--port is given more than once'],
  ['one.ts', { TROUPE_MAX_TASK_BYTES: 'lots' }, 'TROUPE_MAX_TASK_BYTES must be a size'],
])('serve %s %j ends with one message and no state', async (args, env, complaint) => {
  const cwd = folder(FILES);
  const { code, stdout, stderr } = await troupe(
    ['serve', ...args.split(' '), '--state-dir', 'state'],
    {
      cwd,
      env: { TROUPE_SECRET: SECRET, TROUPE_PORT: '0', ...env },
    },
  );
  expect(stderr).toMatch(complaint);
  expect(stderr).toMatch(/^troupe: .*\n$/);
  expect(stderr).not.toContain('hunter2');
  expect([code > 0, stdout, existsSync(join(cwd, 'state'))]).toEqual([true, '', false]);
});

test('a port in use is reported before any state is made', async () => {
  const [cwd, { url }] = [folder(FILES), await startServer(() => {})];
  const starting = troupeServe(['one.ts', '--state-dir', 'state', '--port', new URL(url).port], {
    cwd,
  });
  await expect(starting).rejects.toThrow('is already in use');
  expect(existsSync(join(cwd, 'state'))).toBe(false);
});

test.each([
  [
    'default.mjs',
    `export default ${agent('() => "ok"')}; export const other = ${agent('() => {}')};`,
  ],
  ['common.cjs', `module.exports = ${agent('() => "ok"')};`],
  ['named.cjs', `exports.only = ${agent('() => "ok"')};`],
  ['optional.mjs', `export default { ...${agent('() => "ok"')}, abandon: false };`],
  [
    'class.ts',
    `export default new (class { description = 'd'; #word = 'ok'; run() { return this.#word; } })();`,
  ],
])('%s is served without --entry', async (name, source) => {
  const server = await troupeServe([name], { cwd: folder({ [name]: source }) });
  expect(resultText(await server.send('x'))).toBe('ok');
});

test('flags come from TROUPE_ variables too, and a flag wins', async () => {
  const env = { TROUPE_ENTRY: 'a', TROUPE_DEDUPE: 'false', TROUPE_MAX_REQUEST_BYTES: '1KiB' };
  const server = await troupeServe(['two.ts', '--entry', 'b'], { cwd: folder(FILES), env });
  await server.send('x', { messageId: 'm' });
  expect(resultText(await server.send('y', { messageId: 'm' }))).toBe('b');
  expect((await server.trySend('x'.repeat(1024))).status).toBe(413);
});

test('credential files work as Windows saves them', async () => {
  const cwd = folder({
    ...FILES,
    'etc/callers.yaml':
      '\ufeff# who may call\r\n- principal: 007\r\n  secret_file: bond.txt\r\n- { principal: q, secret_env: Q }\r\n',
    'etc/bond.txt': '\ufeffshaken\r\n',
  });
  const env = { TROUPE_SECRET: undefined, Q: 'gadget' };
  const { url } = await troupeServe(
    ['one.ts', '--auth', 'api-key', '--credentials-file', 'etc/callers.yaml'],
    { cwd, env },
  );
  const whoIs = async (key) => resultText(await rpcClient(url, { 'x-api-key': key }).send('x'));
  expect([await whoIs('shaken'), await whoIs('gadget')]).toEqual(['user:007', 'user:q']);
});

test('an error that a turn leaves behind does not end the server', async () => {
  const run = `() => { Promise.reject(new Error('stray')); setTimeout(() => { throw new Error('late'); }); }`;
  const server = await troupeServe(['a.ts'], {
    cwd: folder({ 'a.ts': `export default ${agent(run)}` }),
  });
  await server.send('x');
  await expect.poll(() => server.output.stderr).toMatch(/stray.*late/s);
  expect(stateOf(await server.send('x'))).toBe('completed');
});

const WAITER = `
  import { existsSync } from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  export default {
    description: 'Waits for a file',
    async run(turn) { while (!existsSync(turn.text)) await setTimeout(10); },
    close: () => console.log('closed'),
  };`;

test.each(['SIGTERM', 'SIGINT'] as const)(
  '%s drains, closes the agent and exits with 0',
  async (signal) => {
    const cwd = folder({ 'a.ts': WAITER });
    const server = await troupeServe(['a.ts', '--state-dir', 'state'], { cwd });
    const flag = join(cwd, 'private-words');
    const { id } = await server.start(flag);
    const ended = server.kill(signal);
    await expect.poll(async () => (await fetch(`${server.url}/healthz`)).status).toBe(503);
    writeFileSync(flag, '');

    const { code, stdout, stderr } = await ended;
    expect([code, stdout]).toEqual([0, `${server.url}\nclosed\n`]);
    const lines = stderr
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(lines.filter(({ taskId }) => taskId === id)).toMatchObject([{ state: 'completed' }]);
    expect(stderr).not.toContain('private-words');
  },
);

test('a second signal cuts the grace short', async () => {
  const server = await troupeServe(['a.ts', '--shutdown-grace', '1h'], {
    cwd: folder({ 'a.ts': WAITER }),
  });
  const stream = await server.stream('never');
  await stream.until('working');
  await expect
    .poll(() => (server.child.kill('SIGINT'), server.child.exitCode), { interval: 200 })
    .toBe(0);
  expect((await stream.until('failed')).result.statusUpdate.metadata).toHaveProperty(
    'kedi_interruption',
  );
});
