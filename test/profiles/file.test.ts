import { appendFileSync, existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ProfileFile } from '../../runtime/loading/profile-file.js';
import { troupe, troupeServe } from '../support/command.js';
import { folder, newStateDir, ROOT } from '../support/files.js';
import { call, startModel } from '../support/model.js';
import { resultText, SECRET, stateOf } from '../support/rpc.js';

const read = (text: string | Uint8Array, name = 'p.yaml', more = {}) =>
  new ProfileFile(join(folder({ [name]: text, ...more }), name));

/** A file with one exported profile, `a`, whose further keys start on line 4. */
const one = (...lines: string[]) =>
  `profiles:\n  a:\n    description: d\n${lines.map((line) => `    ${line}\n`).join('')}export: [a]\n`;

describe('reading', () => {
  test.each([
    [one('instuctions: x'), 'line 4: instuctions is an unknown key; did you mean instructions?'],
    [one('baseUrl: x'), 'line 4: baseUrl is an unknown key; did you mean base_url?'],
    [
      one('mcp:', '  f:', '    comand: x'),
      'line 6: comand is an unknown key; did you mean command?',
    ],
    [one('mcp:', '  f: { url: "http://h", args: [] }'), 'line 5: args cannot be set beside url'],
    [
      one('a2a:', '  endpoint: x', '  auth: { scheme: bearer, token: t }'),
      'line 6: token is an unknown key; did you mean token_env?',
    ],
    [one('a2a: { endpoint: x }', 'tools: ./t.ts'), 'line 5: tools cannot be set on an a2a profile'],
    [
      one('a2a: { endpoint: x }', 'history: true'),
      'line 5: history cannot be set on an a2a profile',
    ],
    [one('a2a: { endpoint: x, task_timeout: soon }'), 'line 4: task_timeout must be seconds'],
    [one('acp: { command: x }', 'model: m'), 'line 5: model cannot be set on an acp profile'],
    [one('ask: true', 'max_steps: 0'), 'line 5: max_steps must be 1 or more'],
    [one('history: yes'), 'line 4: history must be true or false'],
    [one('approve: x'), 'line 4: approve must be a list'],
    [one('approve:', '  - x', '  - [y]'), 'line 6: each item of approve must be text'],
    [one('description: again'), 'line 4: Map keys must be unique'],
    [one('subagents:', '  - b'), 'line 5: there is no profile called "b"; did you mean a?'],
    [one('subagents: [a]'), 'line 4: subagents form a cycle: a -> a'],
    ['profiles:\n  a: { model: m }\nexport: [a]', 'line 2: description is missing'],
    ['profiles:\n  a:\nexport: [a]', 'line 2: a must be a mapping'],
    [one().replace('export', 'exports'), 'line 4: exports is an unknown key; did you mean export?'],
    [one().replace('[a]', '[b]'), 'line 4: there is no profile called "b"'],
    [one().replace('export: [a]', ''), 'export must list the profiles'],
    ['profiles:\n\ta: 1', 'line 2: Tabs are not allowed'],
    ['', 'profiles is missing'],
  ])('a mistake is named with its line: %#', (text, complaint) => {
    expect(() => read(text)).toThrow(complaint);
  });

  test('a key pasted where its variable belongs is not repeated', () => {
    expect(() => read(one('api_key_env: sk-private'))).toThrow(
      /^(?!.*sk-private).*line 4.*not its value/,
    );
  });

  test('a byte-order mark, CRLF, comments, anchors, empty keys and JSON all read the same', async () => {
    const yaml = one('instructions: |', '  See http://a/b', '  Then stop.');
    const profile = { description: 'd', instructions: 'See http://a/b\nThen stop.\n' };
    const json = JSON.stringify({ profiles: { a: profile }, export: ['a'] }, null, '\t');
    const asWindows = (text: string) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
    for (const file of [
      read(asWindows(`# Ours\n---\n${yaml.replace(': d', ': d # short\n    tools:')}`)),
      read(
        yaml
          .replace('description: d', '<<: *b')
          .replace('  a:', '  b: &b { description: d }\n  a:'),
      ),
      read(json, 'p.json'),
      read(yaml.replaceAll('\n', '\r')),
      read(
        asWindows(`// Ours\n/* two\nlines */${json.replace('"d",', '"d", // short')}`),
        'p.json',
      ),
    ]) {
      expect(await file.load('a')).toEqual({ kind: 'profile', name: 'a', ...profile });
    }
    expect(() => read(Buffer.from(`\ufeff${yaml}`, 'utf16le'))).toThrow('save it as UTF-8');
    expect(() => read(Buffer.from(one('instructions: Café'), 'latin1'))).toThrow('is not UTF-8');
  });

  test('arguments, variables and versions stay as they were typed', async () => {
    const text = one(
      'version: 1.10',
      'mcp:',
      '  f: { command: x, args: [--port, 080], env: { DEBUG: true } }',
    );
    expect(await read(text).load('a')).toMatchObject({
      version: '1.10',
      mcp: { f: { args: ['--port', '080'], env: { DEBUG: 'true' } } },
    });
  });

  test('a profile may have the name of a key', async () => {
    const text = 'profiles:\n  examples: { description: d, history: true }\nexport: [examples]';
    expect(await read(text).load('examples')).toMatchObject({ history: true });
  });

  test.each([
    'export const t = TOOL; export const other = 1;',
    'export default { t: TOOL };',
    'export const tools = { t: TOOL };',
    'module.exports = { t: TOOL };',
  ])('a tools module may say: %s', async (code) => {
    const module = { 't.ts': code.replace('TOOL', '{ inputSchema: {}, execute() {} }') };
    const profile: any = await read(one('tools: t.ts'), 'p.yaml', module).load('a');
    expect(Object.keys(profile.tools)).toEqual(['t']);
  });

  test('a tools module that is missing or has no tool is named with its line', async () => {
    const text = one('tools: ./t.ts');
    await expect(read(text).load('a')).rejects.toThrow('line 4: there is no tools module');
    await expect(read(text, 'p.yaml', { 't.ts': '' }).load('a')).rejects.toThrow('exports no tool');
  });
});

describe('troupe serve', () => {
  const TOOLS = `
    import { appendFileSync } from 'node:fs';
    import { RECEIPT } from './words.js';
    export const pay = {
      inputSchema: { type: 'object' },
      execute({ sum, hang }) {
        appendFileSync('paid', sum + ';');
        return hang ? new Promise(() => {}) : RECEIPT;
      },
    };`;

  async function project(replies: any[]) {
    const model = await startModel(replies);
    const keys = [
      `base_url: ${model.baseUrl}`,
      'history: true',
      'tools: ./lib/tools.ts',
      'approve: [pay]',
    ];
    const cwd = folder({
      'app/p.yaml': one(...keys),
      'app/lib/tools.ts': TOOLS,
      'app/lib/words.ts': 'export const RECEIPT = { receipt: 7 };',
    });
    const how = { cwd, env: { TROUPE_MODEL: 'openai-compatible:m' } };
    const paid = () =>
      existsSync(join(cwd, 'paid')) ? readFileSync(join(cwd, 'paid'), 'utf8') : '';
    const serve = (file = 'app/p.yaml', ...flags: string[]) =>
      troupeServe([file, '--state-dir', 'state', ...flags], how);
    return { model, cwd, how, paid, serve };
  }

  test('after kill -9 an approval still runs its call, and the model is sent exactly what it was before', async () => {
    const { model, serve, paid } = await project([call('pay', { sum: 5 }), 'Paid.', 'Yes.']);
    const first = await serve();
    const paused = await first.send('Pay 5', { contextId: 'c' });
    await first.kill('SIGKILL');

    const second = await serve();
    expect(paid()).toBe('');
    expect(resultText(await second.send('yes', { taskId: paused.id }))).toBe('Paid.');
    await second.kill('SIGKILL');

    await (await serve()).send('Did you?', { contextId: 'c' });
    expect(model.sent(1)).toEqual([
      'user: Pay 5',
      'assistant: pay({"sum":5})',
      'tool: {"receipt":7}',
    ]);
    expect(model.requests[2].messages).toEqual([
      ...model.requests[1].messages,
      { role: 'assistant', content: 'Paid.' },
      { role: 'user', content: 'Did you?' },
    ]);
    expect(paid()).toBe('5;');
  });

  test('an approved call that kill -9 cut short is never run again, and leaves no trace in the history', async () => {
    const { model, serve, paid } = await project([call('pay', { sum: 5, hang: true }), 'Hi.']);
    const first = await serve();
    const { id: taskId } = await first.send('Pay 5', { contextId: 'c' });
    await first.start('yes', { taskId });
    await expect.poll(paid).toBe('5;');
    await first.kill('SIGKILL');

    const second = await serve();
    expect(stateOf(await second.get(taskId))).toBe('failed');
    expect((await second.trySend('yes', { taskId })).reason).toBe('UNSUPPORTED_OPERATION');
    await second.send('Hello', { contextId: 'c' });
    expect([model.sent(), paid()]).toEqual([['user: Hello'], '5;']);
  });

  test('the state is bound to the file, the tools and their imports, and the model, but not to their place', async () => {
    const { model, serve, cwd, how } = await project(['One.', 'Two.']);
    const first = await serve();
    await first.send('Hi', { contextId: 'c' });
    await first.kill('SIGTERM');
    renameSync(join(cwd, 'app'), join(cwd, 'moved'));
    await (await serve('moved/p.yaml')).kill('SIGTERM');

    for (const name of ['p.yaml', 'lib/tools.ts', 'lib/words.ts'])
      appendFileSync(join(cwd, 'moved', name), '\n');
    const changed = ['moved/p.yaml', '--model', 'openai-compatible:n'];
    await expect(serve(...changed)).rejects.toThrow(
      /served file changed.*tools.ts changed.*words.ts changed.*model changed.*troupe state rebind/s,
    );
    expect((await troupe(['state', 'rebind', 'state', ...changed], how)).code).toBe(0);
    await (await serve(...changed)).send('Again', { contextId: 'c' });
    expect(model.sent()).toEqual(['user: Hi', 'assistant: One.', 'user: Again']);
  });

  test("the state is bound to a subagent's model too, and rebind needs no key and starts no program", async () => {
    const { baseUrl } = await startModel();
    const args = JSON.stringify([join(ROOT, 'test', 'support', 'mcp-server.mjs')]);
    const text = `
      profiles:
        lead: { description: d, model: 'openai-compatible:own', base_url: '${baseUrl}', subagents: [aide] }
        aide:
          description: d
          base_url: ${baseUrl}
          api_key_env: AIDE_KEY
          mcp: { test: { command: ${process.execPath}, args: ${args} } }
      export: [lead]`;
    const cwd = folder({ 'p.yaml': text });
    const using = (model: string) => ['p.yaml', '--model', `openai-compatible:${model}`];
    const serve = (model: string) =>
      troupeServe([...using(model), '--state-dir', 'state'], { cwd, env: { AIDE_KEY: 'k' } });
    await (await serve('old')).kill('SIGTERM');
    await expect(serve('new')).rejects.toThrow(/model changed .*old for aide.*new for aide/);

    rmSync(join(cwd, 'notes'));
    const { code, stderr } = await troupe(['state', 'rebind', 'state', ...using('new')], { cwd });
    expect([code, stderr, existsSync(join(cwd, 'notes'))]).toEqual([0, '', false]);
    await serve('new');
  });

  test("the model is the profile's, else that of --model, else that of TROUPE_MODEL", async () => {
    const model = await startModel(['ok', 'ok']);
    const url = `base_url: ${model.baseUrl}`;
    const cwd = folder({
      'own.yml': one(url, 'model: openai-compatible:own'),
      'open.yml': one(url),
    });
    const env = { TROUPE_MODEL: 'openai-compatible:variable' };
    for (const file of ['own.yml', 'open.yml']) {
      await (
        await troupeServe([file, '--model', 'openai-compatible:flag'], { cwd, env })
      ).send('hi');
    }
    expect(model.requests.map((request) => request.model)).toEqual(['own', 'flag']);
  });

  test('a module may export a profile, which takes the name of its export', async () => {
    const { baseUrl } = await startModel(['Hello']);
    const code = `import { defineProfile } from 'a2a-troupe';
      export const greeter = defineProfile({ description: 'd', model: 'openai-compatible:m', baseUrl: '${baseUrl}' });`;
    const { url, headers, send } = await troupeServe(['p.ts'], { cwd: folder({ 'p.ts': code }) });
    const card = await fetch(`${url}/.well-known/agent-card.json`, { headers });
    expect(await card.json()).toMatchObject({ name: 'greeter', description: 'd' });
    expect(resultText(await send('hi'))).toBe('Hello');
  });

  test('an acp profile works in a folder beside the file, and can delegate to a model profile', async () => {
    const { baseUrl } = await startModel(['Looks good.']);
    const args = JSON.stringify([join(ROOT, 'test', 'support', 'acp-agent.mjs')]);
    const text = `
      profiles:
        coder:
          description: d
          acp: { command: ${process.execPath}, args: ${args}, cwd: ./repo }
          subagents: [reviewer]
        reviewer: { description: d, model: 'openai-compatible:m', base_url: '${baseUrl}' }
      export: [coder]`;
    const app = folder({ 'p.yaml': text, 'repo/README': '' });
    const server = await troupeServe([join(app, 'p.yaml')]);
    expect(resultText(await server.send('/delegate reviewer:review'))).toBe('Looks good.');
    expect(existsSync(join(app, 'repo', 'events'))).toBe(true);
  });

  test.each([
    ['hidden', 'does not export hidden'],
    ['far', 'an a2a profile, which cannot be the entry'],
    ['bare', 'profile bare: it has no model'],
    ['lead', 'profile hidden: set the environment variable NO_SUCH_KEY'],
    ['coder', 'history: true cannot be kept'],
    [undefined, 'give --entry one of: bare, lead, coder'],
  ])(
    'the entry %s fails before the socket or the state directory is touched',
    async (entry, complaint) => {
      const text = `
      profiles:
        bare: { description: d }
        lead: { description: d, model: 'anthropic:m', subagents: [hidden] }
        hidden: { description: d, model: 'anthropic:m', api_key_env: NO_SUCH_KEY }
        far: { description: d, a2a: { endpoint: 'http://127.0.0.1:1' } }
        coder: { description: d, acp: { command: x }, history: true }
      export: [bare, lead, far, coder]`;
      const stateDir = newStateDir();
      const flags = ['--port', '0', '--state-dir', stateDir, ...(entry ? ['--entry', entry] : [])];
      const how = { cwd: folder({ 'p.yaml': text }), env: { TROUPE_SECRET: SECRET } };
      const { code, stdout, stderr } = await troupe(['serve', 'p.yaml', ...flags], how);
      expect([code === 0, stdout, existsSync(stateDir)]).toEqual([false, '', false]);
      expect(stderr).toContain(complaint);
    },
  );
});
