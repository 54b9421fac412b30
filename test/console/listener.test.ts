import { existsSync, readFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TROUPE, troupe, troupeServe } from '../support/command.js';
import { CONSOLE_AGENT, serveWithConsole } from '../support/console.js';
import { folder, newStateDir, ROOT } from '../support/files.js';
import { message, SECRET } from '../support/rpc.js';

const statusWith = (url: URL, headers: Record<string, string>) =>
  new Promise((resolve) =>
    get(url, { headers }, (response) => resolve(response.resume().statusCode)),
  );

test('the console has its own port on loopback, and a new token at each start', async () => {
  const [one, two] = await Promise.all([serveWithConsole(), serveWithConsole()]);
  expect(one.output.stdout).toBe(`${one.url}\nConsole: ${one.consoleUrl}\n`);
  expect(one.consoleUrl).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[0-9a-f]{48}$/);
  expect(one.token).not.toBe(two.token);
  expect(one.output.stderr).not.toContain(one.token);
  expect((await fetch(`${one.url}/api/tasks?token=${one.token}`)).status).toBe(404);
});

test('nothing is served or done without the token', async () => {
  const { urlOf, read } = await serveWithConsole();
  const paths = ['console.js', 'style.css', 'stately', 'api/tasks', 'api/changes', 'api/actors'];
  expect((await fetch(urlOf('', { token: '' }))).status).toBe(401);
  for (const path of paths) {
    const url = urlOf(path);
    const served = await fetch(url);
    await served.body?.cancel();
    expect(served.status).toBe(200);
    expect((await fetch(url.origin + url.pathname)).status).toBe(401);
    expect((await fetch(urlOf(path, { token: SECRET }))).status).toBe(401);
  }
  const refused = await fetch(urlOf('api/send', { token: '' }), {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ message: message('hello') }),
  });
  expect(await refused.text()).toContain('open the URL that troupe printed');
  expect((await read('tasks')).tasks).toEqual([]);
});

test('the printed URL opens once, and the address that it leads to goes on working', async () => {
  const { consoleUrl, token, urlOf, output } = await serveWithConsole();
  expect(await statusWith(urlOf(''), { host: 'console.example' })).toBe(403);
  expect((await fetch(consoleUrl, { method: 'HEAD' })).status).toBe(200);
  const answers = await Promise.all([1, 2, 3].map(() => fetch(consoleUrl)));
  expect(answers.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([200, 401, 401]);

  const { url } = answers.find(({ ok }) => ok)!;
  const renewed = new URL(url).searchParams.get('token')!;
  expect(renewed).toMatch(/^[0-9a-f]{48}$/);
  expect(output.stdout + output.stderr).not.toContain(renewed);
  expect(await fetch(url)).toMatchObject({ status: 200, redirected: false });
  expect((await fetch(urlOf('api/tasks', { token: renewed }))).status).toBe(200);
  const spent = await fetch(urlOf('api/tasks', { token }));
  expect(`${spent.status} ${await spent.text()}`).toMatch(/^401 this URL works once/);
});

test('a foreign Host or Origin is refused, even with the token', async () => {
  const server = await serveWithConsole();
  const url = server.urlOf('api/overview');
  expect(await statusWith(url, { host: 'console.example' })).toBe(403);
  expect(await statusWith(url, { host: `localhost.example:${url.port}` })).toBe(403);
  for (const origin of ['https://console.example', 'null', server.url]) {
    expect(await statusWith(url, { origin })).toBe(403);
  }
  expect(await statusWith(url, { origin: url.origin })).toBe(200);
  // As through a forwarded port.
  expect(await statusWith(url, { host: 'localhost:9', origin: 'http://localhost:9' })).toBe(200);
});

test('only the Stately view may load from outside, and no page gives its URL away', async () => {
  const { urlOf } = await serveWithConsole([], 'http://localhost:9/inspect');
  const [bridge, home] = [
    (await fetch(urlOf('stately'))).headers,
    (await fetch(urlOf(''))).headers,
  ];
  const policy = home.get('content-security-policy');
  expect(policy).toMatch(/^default-src 'none'/);
  expect(policy).not.toMatch(/http|\*|unsafe/);
  expect(bridge.get('content-security-policy')).toBe(`${policy}; frame-src http://localhost:9`);
  for (const headers of [home, bridge]) expect(headers.get('referrer-policy')).toBe('no-referrer');
});

test('a console port that is in use is found before any state is written', async () => {
  const { port } = new URL((await serveWithConsole()).consoleUrl);
  const stateDir = newStateDir();
  const flags = ['--port', '0', '--state-dir', stateDir, '--inspect', '--inspect-port', port];
  const { code, stderr } = await troupe([
    'serve',
    CONSOLE_AGENT,
    '--allow-unauthenticated',
    ...flags,
  ]);
  expect([code, stderr]).toEqual([
    1,
    `troupe: port ${port} on 127.0.0.1 is already in use; stop what uses it or choose another --inspect-port\n`,
  ]);
  expect(existsSync(join(stateDir, 'data.mdb'))).toBe(false);
});

test('--inspect-port without --inspect is an error', async () => {
  const { code, stderr } = await troupe(['serve', CONSOLE_AGENT, '--inspect-port', '9000']);
  expect([code, stderr]).toEqual([2, 'troupe: --inspect-port does nothing without --inspect\n']);
});

test('without --inspect, none of the console is loaded', async () => {
  const cwd = folder({
    'register.mjs': `(await import('node:module')).register('./hooks.mjs', import.meta.url);`,
    'hooks.mjs': `import { appendFileSync } from 'node:fs';
      export const load = (url, context, next) => (appendFileSync(process.env.LOADED, url + '\\n'), next(url, context));`,
  });
  async function loadedWith(...flags: string[]) {
    const program = [process.execPath, '--import', './register.mjs', TROUPE];
    const env = { LOADED: join(folder(), 'loaded') };
    await (await troupeServe([CONSOLE_AGENT, ...flags], { cwd, program, env })).send('hello');
    return readFileSync(env.LOADED, 'utf8');
  }
  const ofTheConsole = /live-console|@statelyai|@viz-js/;
  expect(await loadedWith('--inspect')).toMatch(ofTheConsole);
  expect(await loadedWith()).not.toMatch(ofTheConsole);
});

test('the licences of the libraries in the page ship with it', () => {
  const notices = readFileSync(join(ROOT, 'dist', 'NOTICES.txt'), 'utf8');
  for (const name of ['preact', '@preact/signals', 'markdown-it', 'entities']) {
    expect(notices).toContain(`# ${name} `);
  }
});
