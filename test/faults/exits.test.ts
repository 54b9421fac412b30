import { once } from 'node:events';
import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { stateOf } from '../support/rpc.js';

/** A child that inherits stderr turns it blocking, for its parent too. */
const NOISY = `
  import { spawnSync } from 'node:child_process';
  export default {
    description: 'Logs a lot',
    run() {
      spawnSync('true', { stdio: 'inherit' });
      throw new Error('x'.repeat(200_000));
    },
  };`;

const PROGRAM = `
  import { serve } from '${pathToFileURL(join(ROOT, 'dist', 'index.js')).href}';
  import agent from './agent.mjs';
  const server = await serve(agent, { port: 0, auth: { scheme: 'bearer', tokenEnv: 'TROUPE_SECRET' } });
  process.once('SIGTERM', () => server.close());
  console.log(server.url);`;

async function serveUnread(program?: string[]) {
  const cwd = folder({ 'agent.mjs': NOISY, 'program.mjs': PROGRAM });
  const server = await troupeServe(['agent.mjs', '--state-dir', 'state'], { cwd, program });
  server.child.stderr.pause();
  for (let n = 0; n < 20; n++) expect(stateOf(await server.send('go'))).toBe('failed');
  return server;
}

test.each([
  ['the command', undefined],
  ['a program that closes its server', [process.execPath, 'program.mjs']],
])('SIGTERM ends %s though nobody reads stderr', async (_, program) => {
  const { child } = await serveUnread(program);
  child.kill('SIGTERM');
  expect(await once(child, 'exit')).toEqual([0, null]);
  child.stderr.resume();
});

test('a reader of stderr that comes back gets whole lines, and the count of those it missed', async () => {
  const { child, output, kill } = await serveUnread();
  child.stderr.resume();
  await expect.poll(() => output.stderr.length).toBeGreaterThan(1e6);
  const lines = (await kill('SIGTERM')).stderr
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  const { dropped } = lines.find(({ msg }) => msg.includes('dropped while nobody read them'));
  expect(lines.filter(({ taskId }) => taskId).length + dropped).toBe(20);
});

function traced(exported: string) {
  const cwd = folder({
    'agent.mjs': `
      import { appendFileSync } from 'node:fs';
      import { BatchSpanProcessor, NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
      const exporter = { export(spans, done) { ${exported} }, async shutdown() {} };
      const hour = { scheduledDelayMillis: 3_600_000, exportTimeoutMillis: 3_600_000 };
      const spanProcessors = [new BatchSpanProcessor(exporter, hour)];
      new NodeTracerProvider({ spanProcessors, forceFlushTimeoutMillis: 3_600_000 }).register();
      export default { description: 'Is traced', run: () => 'ok' };`,
  });
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'));
  return cwd;
}

test('a batching exporter is given the last spans', async () => {
  const cwd = traced(`setTimeout(() => {
    appendFileSync('spans', spans.map(({ name }) => name).join());
    done({ code: 0 });
  }, 100)`);
  const server = await troupeServe(['agent.mjs'], { cwd });
  await server.send('go');
  expect((await server.kill('SIGTERM')).code).toBe(0);
  expect(readFileSync(join(cwd, 'spans'), 'utf8')).toBe('troupe.turn');
});

test('an exporter that hangs does not keep the server', async () => {
  const server = await troupeServe(['agent.mjs'], { cwd: traced('') });
  await server.send('go');
  expect((await server.kill('SIGTERM')).code).toBe(0);
});

test.each([
  ['in a turn', "export default { description: 'Moves', run: () => process.chdir('away') }"],
  ['as it loads', "process.chdir('away'); export default { description: 'Moved', run() {} }"],
])('an agent that changes directory %s leaves the state where it was named', async (_, code) => {
  const cwd = folder({ 'agent.mjs': code, 'away/keep': '' });
  const server = await troupeServe(['agent.mjs', '--state-dir', 'state'], { cwd });
  expect(stateOf(await server.send('go'))).toBe('completed');
  expect((await fetch(`${server.url}/metrics`, { headers: server.headers })).status).toBe(200);
  await server.kill('SIGTERM');
  expect(['state/troupe.seal', 'away/state'].map((name) => existsSync(join(cwd, name)))).toEqual([
    true,
    false,
  ]);
});
