import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { deferred } from '../../runtime/deferred.js';
import { launch, troupe, troupeServe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { listen } from '../support/peers.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { freePort } from '../support/server.js';

const EXAMPLE = readFileSync(join(ROOT, 'examples', 'refund.ts'), 'utf8');
const REFUNDED = 'Refunded 42 to ada@example.com, with receipt 1.';
const PAID_ONCE = {
  payments: [{ key: expect.any(String), order: '7', amount: 42 }],
  letters: [{ to: 'ada@example.com', receipt: 'receipt 1' }],
};

/** Passes requests on to `target`, but can swallow one or its answer, or refuse a kind. */
async function gateTo(target: string) {
  const traps: { route: string; loses: string; spring(): void }[] = [];
  const refused = new Set<string>();
  const server = createServer((...exchange) => void pass(...exchange));
  async function pass(request, response) {
    const { method, url, headers } = request;
    const route = `${method} ${url!.split('/')[1]}`;
    const trap = traps[0]?.route === route ? traps.shift() : undefined;
    if (trap?.loses === 'request') return trap.spring();
    if (refused.has(route)) return void response.writeHead(503).end();
    try {
      const answer = await fetch(target + url, {
        method,
        headers: { 'content-type': headers['content-type'] ?? 'text/plain' },
        body: (await text(request)) || undefined,
      });
      if (trap) return trap.spring();
      response.writeHead(answer.status).end(await answer.text());
    } catch {
      response.destroy();
    }
  }
  /** Traps spring in the order in which they were set. */
  function lose(loses: 'request' | 'answer', route: string) {
    const { promise, resolve } = deferred();
    traps.push({ route, loses, spring: resolve });
    return promise;
  }
  return { url: (await listen(server)).url, lose, refused };
}

/** The example and its bank, with a gate in front of each. */
async function refunds() {
  const program = [process.execPath, join(ROOT, 'examples', 'bank.mjs')];
  const { output } = launch(['--port=0', '--delay=0'], { program });
  await expect.poll(() => output.stdout).toContain('\n');
  const [bankUrl, port] = [output.stdout.trim(), await freePort()];
  const [toBank, toAgent] = [await gateTo(bankUrl), await gateTo(`http://127.0.0.1:${port}`)];
  const cwd = folder({ 'refund.ts': EXAMPLE });
  const args = ['refund.ts', '--state-dir=state', `--port=${port}`, `--public-url=${toAgent.url}`];
  const env = { BANK_URL: toBank.url, TROUPE_SHUTDOWN_GRACE: '0' };
  const serve = (...more: string[]) => troupeServe([...args, ...more], { cwd, env });
  let server = await serve();
  let edition = 0;
  return {
    agent: server,
    bankUrl,
    toBank,
    toAgent,
    books: async () => (await fetch(`${bankUrl}/books`)).json(),
    verify: () => troupe(['state', 'verify', 'state'], { cwd }),
    crash: async () => {
      expect((await server.kill('SIGKILL')).signal).toBe('SIGKILL');
      server = await serve();
    },
    redeploy: async (whileDown = () => {}) => {
      const changed = EXAMPLE.replace('`Refunded', `\`Edition ${++edition}: Refunded`);
      writeFileSync(join(cwd, 'refund.ts'), changed);
      expect((await server.kill('SIGTERM')).code).toBe(0);
      whileDown();
      server = await serve('--on-change', 'adopt');
    },
  };
}

test('the bank pays as often as it is asked, so a second request would be seen', async () => {
  const { bankUrl, toAgent, books } = await refunds();
  const body = JSON.stringify({ key: 'same', order: { id: '7', amount: 42 }, notify: toAgent.url });
  for (const _ of [1, 2]) await fetch(`${bankUrl}/payments`, { method: 'POST', body });
  expect(await books()).toMatchObject({ payments: [{ key: 'same' }, { key: 'same' }] });
});

test('a refund that is not approved pays nothing', async () => {
  const { agent, books } = await refunds();
  const { id } = await agent.send('Refund order 7');
  expect(stateOf(await agent.send('no', { taskId: id }))).toBe('rejected');
  expect(await books()).toEqual({ payments: [], letters: [] });
});

test.each(['request', 'answer'] as const)(
  'killed inside each step, with its %s lost, the example pays exactly once',
  async (loses) => {
    const { agent, toBank, crash, books, verify } = await refunds();
    const [lookUp, ...later] = ['GET orders', 'POST payments', 'GET payments', 'POST mail'].map(
      (route) => toBank.lose(loses, route),
    );
    const { id } = await agent.start('Refund order 7');
    await lookUp!.then(crash);
    await agent.reaches(id, 'input_required');
    await agent.start('yes', { taskId: id });
    for (const inside of later) await inside.then(crash);

    expect(resultText(await agent.reaches(id, 'completed'))).toBe(REFUNDED);
    expect(await books()).toEqual(PAID_ONCE);
    expect((await verify()).code).toBe(0);
  },
);

test('redeployed during each wait, the example pays exactly once', async () => {
  const { agent, toBank, toAgent, redeploy, books, verify } = await refunds();
  async function says(id: string, words: string) {
    const stream = await agent.subscribe(id, '0');
    while (!JSON.stringify(await stream.next()).includes(words));
    await stream.close();
  }
  toAgent.refused.add('POST callbacks');
  // If a slow machine lets the sleep end before the server does, the task still cannot finish.
  toBank.refused.add('POST mail');

  const asked = await agent.send('Refund order 7');
  expect(statusText(asked)).toContain('Answer yes or no');
  await redeploy();

  await agent.start('yes', { taskId: asked.id });
  await says(asked.id, 'Waiting for a callback');
  await redeploy();

  toAgent.refused.clear();
  await says(asked.id, 'Waiting until');
  await redeploy(() => toBank.refused.clear());

  expect(resultText(await agent.reaches(asked.id, 'completed'))).toBe(`Edition 3: ${REFUNDED}`);
  expect(await books()).toEqual(PAID_ONCE);
  expect((await verify()).code).toBe(0);
});
