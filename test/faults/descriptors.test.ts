import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { TROUPE, troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { resultText } from '../support/rpc.js';

const AGENT = `
  import { closeSync, openSync } from 'node:fs';
  const held = [];
  const acts = {
    take() { try { for (;;) held.push(openSync('/dev/null')); } catch (error) { return error.code; } },
    give: () => held.splice(0).forEach((fd) => closeSync(fd)),
    async load() {
      while (!globalThis.isFlooded) await new Promise((done) => setTimeout(done, 10));
      return (await import('./late.mjs')).default;
    },
  };
  process.on('SIGUSR2', () => (globalThis.isFlooded = true));
  export default { description: 'Uses descriptors', run: (turn) => acts[turn.text]() };`;

const serveWithFew = () =>
  troupeServe(['agent.mjs', '--state-dir', 'state'], {
    cwd: folder({ 'agent.mjs': AGENT, 'late.mjs': "export default 'loaded'" }),
    program: ['bash', '-c', 'ulimit -n 128; exec "$@"', '-', process.execPath, TROUPE],
  });

test('/metrics recovers from a time without file descriptors', async () => {
  const server = await serveWithFew();
  const scrape = async () => {
    const response = await fetch(`${server.url}/metrics`, { headers: server.headers });
    return [response.status, await response.text()];
  };
  // Connections to use once no new one can be accepted.
  await Promise.all([1, 2, 3].map(() => server.list()));
  expect(resultText(await server.send('take'))).toBe('EMFILE');
  await scrape();
  await server.send('give');
  expect(await scrape()).toEqual([200, expect.stringContaining('troupe_turn_seconds_count')]);
});

test.runIf(process.platform === 'linux')(
  'callers cannot take the descriptors that the server needs for itself',
  async () => {
    const server = await serveWithFew();
    const stream = await server.stream('load');
    const sockets = Array.from({ length: 200 }, () =>
      connect(Number(new URL(server.url).port), '127.0.0.1')
        .on('error', () => {})
        .resume(),
    );
    onTestFinished(() => sockets.forEach((socket) => socket.destroy()));
    await once(sockets.at(-1)!, 'close');
    server.child.kill('SIGUSR2');
    expect(JSON.stringify(await stream.all())).toContain('"text":"loaded"');
    sockets.forEach((socket) => socket.destroy());
    await expect.poll(async () => (await fetch(`${server.url}/healthz`)).status).toBe(200);
  },
);
