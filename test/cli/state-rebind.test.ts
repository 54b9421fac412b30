import { appendFileSync, cpSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inShell, troupe, troupeServe } from '../support/command.js';
import { contentsOf, folder } from '../support/files.js';
import { listen } from '../support/peers.js';
import { resultText, stateOf } from '../support/rpc.js';

const SERVE = ['agent.ts', '--state-dir', 'state'];
const FILES = {
  'agent.ts': `
    import { count } from './lib/count.js';
    export default {
      description: 'Counts',
      adapter: { name: process.env.ADAPTER ?? 'first', history: !!process.env.HISTORY },
      run: (turn) => (turn.text === 'ask' ? turn.inputRequired('?') : count(turn.state)),
    };
    export const other = { description: 'Other', adapter: { name: 'first' }, run() {} };
    export const plain = { description: 'Has no adapter', run() {} };
  `,
  'lib/count.ts': `import step from './step.json';\nexport const count = (s) => String((s.n = (s.n ?? 0) + step.by));\n`,
  'lib/step.json': '{ "by": 1 }\n',
};

async function checkout() {
  const cwd = folder(FILES);
  const server = await troupeServe(SERVE, { cwd });
  await server.send('count', { contextId: 'c' });
  const paused = await server.send('ask', { contextId: 'c' });
  await server.kill('SIGTERM');
  const rebind = (flags: string[], env = {}) =>
    troupe(['state', 'rebind', 'state', 'agent.ts', ...flags], { cwd, env });
  return { cwd, paused, rebind, state: join(cwd, 'state') };
}

test('each change is named, and touches nothing', async () => {
  const { cwd, state } = await checkout();
  const before = contentsOf(state);
  const refusal = (flags: string[], env = {}) =>
    troupeServe([...SERVE, ...flags], { cwd, env }).catch(String);
  expect(await refusal(['--entry', 'other'])).toContain(
    'agent: entry changed from "default" to "other".',
  );
  expect(await refusal(['--model', 'm'])).toMatch(
    /model changed.*troupe state rebind state agent.ts --model m/,
  );
  expect(await refusal([], { ADAPTER: 'second', HISTORY: '1' })).toMatch(
    /adapter changed.*history changed/,
  );
  appendFileSync(join(cwd, 'lib/step.json'), ' ');
  expect(await refusal([])).toContain('agent: the local import lib/step.json changed.');
  appendFileSync(join(cwd, 'agent.ts'), '// a comment');
  expect(await refusal([])).toContain('the served file changed');
  expect(contentsOf(state)).toEqual(before);
});

test('moving the checkout and changing its line endings is no change', async () => {
  const moved = join(folder(), 'elsewhere');
  cpSync((await checkout()).cwd, moved, { recursive: true });
  for (const path of Object.keys(FILES).map((name) => join(moved, name))) {
    writeFileSync(path, readFileSync(path, 'utf8').replaceAll('\n', '\r\n'));
  }
  const server = await troupeServe([join(moved, 'agent.ts'), '--state-dir', join(moved, 'state')]);
  expect(resultText(await server.send('count', { contextId: 'c' }))).toBe('2');
});

test.each([
  ['--keep-paused', 'input_required'],
  ['--fail-paused', 'failed'],
])('rebind must be told about paused tasks; with %s they are %s', async (flag, expected) => {
  const { cwd, paused, rebind } = await checkout();
  writeFileSync(join(cwd, 'lib/step.json'), '{ "by": 10 }');
  expect(await rebind([])).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/--keep-paused.*--fail-paused/),
  });
  expect(await rebind([flag])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('step.json changed'),
  });

  const server = await troupeServe(SERVE, { cwd });
  expect(stateOf(await server.get(paused.id))).toBe(expected);
  expect(resultText(await server.send('count', { contextId: 'c' }))).toBe('11');
  expect((await rebind([flag])).stderr).toContain(`in use by process ${server.child.pid}`);
});

test('a new adapter needs --drop-sessions, which keeps the tasks', async () => {
  const { cwd, rebind } = await checkout();
  const env = { ADAPTER: 'second' };
  expect((await rebind(['--fail-paused'], env)).stderr).toContain('add --drop-sessions');
  expect((await rebind(['--keep-paused', '--drop-sessions'], env)).code).toBe(0);

  const server = await troupeServe(SERVE, { cwd, env });
  expect((await server.list()).tasks.map(stateOf)).toEqual(['input_required', 'completed']);
  expect(resultText(await server.send('count', { contextId: 'c' }))).toBe('1');
});

const printedIn = (refusal: unknown) => /troupe state rebind .*/.exec(String(refusal))![0];

test.each<[string, string[], Record<string, string>, string]>([
  ['a paused task', ['--model', "o'clock 1"], {}, '--keep-paused'],
  ['flags from variables', [], { TROUPE_ENTRY: 'other', TROUPE_MODEL: '-m' }, '--keep-paused'],
  ['a new adapter', ['--entry', 'plain'], {}, '--keep-paused --drop-sessions'],
  [
    'a new adapter that adopt refuses',
    ['--entry', 'plain', '--on-change', 'adopt'],
    {},
    '--keep-paused --drop-sessions',
  ],
])('the command that a refusal prints works as printed, with %s', async (_, flags, env, ending) => {
  const { cwd, paused, state } = await checkout();
  const before = contentsOf(state);
  const refusal = await troupeServe([...SERVE, ...flags], { cwd, env }).catch(String);
  expect(refusal).toContain('--on-change adopt');
  expect(contentsOf(state)).toEqual(before);
  expect(printedIn(refusal).endsWith(ending)).toBe(true);
  expect(await inShell(printedIn(refusal), { cwd })).toMatchObject({ code: 0, stderr: '' });

  const server = await troupeServe([...SERVE, ...flags], { cwd, env });
  expect(stateOf(await server.get(paused.id))).toBe('input_required');
});

test('the printed command asks for no decision that is not needed, and takes any path', async () => {
  const cwd = folder(FILES);
  const serve = ['agent.ts', '--state-dir=-my state'];
  await (await troupeServe(serve, { cwd })).kill('SIGTERM');
  const command = printedIn(await troupeServe([...serve, '--entry=plain'], { cwd }).catch(String));
  expect(command).toBe("troupe state rebind './-my state' agent.ts --entry plain");
  expect((await inShell(command, { cwd })).code).toBe(0);
});

test('under npx, the command that a refusal prints goes through npx too', async () => {
  const { cwd } = await checkout();
  const env = { npm_lifecycle_script: "'troupe'" };
  const refusal = await troupeServe([...SERVE, '--model', 'm'], { cwd, env }).catch(String);
  expect(refusal).toContain('with: npx --no troupe state rebind state agent.ts');
});

test('--on-change adopt keeps paused tasks and sessions, says what changed, and lasts', async () => {
  const { cwd, paused } = await checkout();
  writeFileSync(join(cwd, 'lib/step.json'), '{ "by": 10 }');
  const server = await troupeServe([...SERVE, '--on-change', 'adopt'], { cwd });
  expect(resultText(await server.send('count', { taskId: paused.id }))).toBe('11');
  expect((await server.kill('SIGKILL')).stderr).toMatch(/step.json changed.*adopted the changed/);

  const next = await troupeServe(SERVE, { cwd });
  expect(resultText(await next.send('count', { contextId: 'c' }))).toBe('21');
});

test('--on-change adopt leaves the directory as it was when the port is in use', async () => {
  const { cwd, state } = await checkout();
  const before = contentsOf(state);
  const { port } = new URL((await listen(createServer())).url);
  const flags = ['--model', 'm', '--on-change', 'adopt', '--port', port];
  await expect(troupeServe([...SERVE, ...flags], { cwd })).rejects.toThrow('already in use');
  expect(contentsOf(state)).toEqual(before);
});

test('a computed import binds the code that it could match, and not the state directory', async () => {
  const cwd = folder({
    'agent.ts': `import './plain';
      export default { description: 'Loads', run: async ({ text }) =>
        [await import(\`./\${text}.json\`), await import(\`./tools/\${text}.ts\`)] };`,
    'plain.mts': '',
    'tools/a.ts': '',
  });
  for (const _ of ['first', 'second']) await (await troupeServe(SERVE, { cwd })).kill('SIGTERM');
  appendFileSync(join(cwd, 'tools/a.ts'), 'export {};');
  await expect(troupeServe(SERVE, { cwd })).rejects.toThrow('tools/a.ts changed');
});

test('rebind finds the directory where it was typed, though the agent moves as it loads', async () => {
  const { cwd, rebind } = await checkout();
  appendFileSync(join(cwd, 'agent.ts'), "process.chdir('lib');");
  expect(await rebind(['--keep-paused'])).toMatchObject({ code: 0, stderr: '' });
  const server = await troupeServe(SERVE, { cwd });
  expect(resultText(await server.send('count', { contextId: 'c' }))).toBe('2');
});
