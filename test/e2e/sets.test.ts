/** Several agents, through the built command. */
import { appendFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inShell, troupe, troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { resultText, rpcClient, SECRET } from '../support/rpc.js';

const agent = (word: string) =>
  `{ description: '${word}', run: (t) => '${word} ' + (t.state.n = (t.state.n ?? 0) + 1) }`;

const FILES = {
  'one.ts': `export default ${agent('one')};`,
  'a=b.ts': `export default ${agent('odd')};`,
  'sub/one.mjs': `process.chdir('sub'); export default ${agent('sub')};`,
  'pair.ts': `export const left = ${agent('left')}, right = ${agent('right')};`,
  'mute.ts': 'export default { run() {} };',
  'desk.yaml':
    'profiles:\n  help:\n    description: Helps\n    model: openai:gpt-x\nexport: [help]\n',
};
const STATE = ['--state-dir', 'state'];
const env = { TROUPE_SECRET: SECRET, TROUPE_PORT: '0', OPENAI_API_KEY: 'never-used' };

/** Serves, has one turn with the agent at `path`, and stops. */
async function turnAt(path: string, args: string[], cwd: string) {
  const server = await troupeServe([...args, ...STATE], { cwd, env });
  const task = await rpcClient(server.url + path).send('hi', { contextId: 'c' });
  expect((await server.kill('SIGTERM')).code).toBe(0);
  return resultText(task);
}

async function refusalOf(args: string[], cwd = folder(FILES)) {
  const { code, stderr } = await troupe(['serve', ...args, ...STATE], { cwd, env });
  expect(code).toBe(1);
  return stderr;
}

test('an agent is named after its file or its entry, unless it is given a name', async () => {
  const cwd = folder(FILES);
  const args = [
    'other=sub/one.mjs',
    'one.ts',
    'desk.yaml',
    'pair.ts',
    '--entry=left',
    '--entry=right',
  ];
  const { url, headers, output } = await troupeServe([...args, ...STATE, '--print-example'], {
    cwd,
    env,
  });
  const names = ['other', 'one', 'desk', 'left', 'right'];
  const { agents }: any = await (await fetch(url, { headers })).json();
  expect(agents.map(({ name }) => name)).toEqual(names);
  expect(output.stdout).toContain(names.map((name) => `${name}: ${url}/${name}\n`).join(''));
  await expect.poll(() => output.stdout).toContain(`curl -sSN ${url}/right/a2a`);
  expect(resultText(await rpcClient(`${url}/right`).send('hi'))).toBe('right 1');
  expect(readdirSync(join(cwd, 'state'))).toEqual(names.toSorted());
});

test('a file with = in its name is served alone, as any other', async () => {
  expect(await turnAt('', ['a=b.ts'], folder(FILES))).toBe('odd 1');
});

test("the refusals' advice takes an agent into a set, keeps it there alone, and rebinds it", async () => {
  const cwd = folder(FILES);
  const both = ['one.ts', 'odd=a=b.ts'];
  expect(await turnAt('', ['one.ts'], cwd)).toBe('one 1');
  const [move] = /\(cd .*\)/.exec(await refusalOf(both, cwd))!;
  expect((await inShell(move.replaceAll('NAME', 'one'), { cwd })).code).toBe(0);
  expect(await turnAt('/one', both, cwd)).toBe('one 2');

  expect(await refusalOf(['one.ts'], cwd)).toContain('=FILE');
  expect(await turnAt('/one', ['one=one.ts'], cwd)).toBe('one 3');
  expect((await troupe(['state', 'info', 'state'], { cwd })).stderr).toContain(
    'state/odd, state/one',
  );

  appendFileSync(join(cwd, 'one.ts'), '// changed');
  const [rebind] = /troupe state rebind state\/one .*/.exec(await refusalOf(both, cwd))!;
  expect((await inShell(rebind, { cwd })).code).toBe(0);
  expect(await turnAt('/one', both, cwd)).toBe('one 4');
}, 120_000);

test.each([
  [['one.ts', 'sub/one.mjs'], 'two agents are named one; write NAME=FILE'],
  [['one.ts', 'a=b.ts'], '"a=b" cannot name an agent'],
  [['healthz=one.ts'], "/healthz is the server's own"],
  [
    ['one.ts', 'desk.yaml', '--entry=left'],
    'none of one.ts, desk.yaml exports an agent named left',
  ],
  [['x=pair.ts', '--entry=left', '--entry=right'], 'x=pair.ts names one agent'],
  [['one.ts', 'mute.ts'], "agent mute: the agent's description is required"],
  [['one.ts', 'two=missing.ts'], 'there is no agent file missing.ts'],
])('troupe serve %j is refused', async (args, cause) => {
  expect(await refusalOf(args)).toContain(cause);
});
