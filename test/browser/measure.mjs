// Fills a state directory through a real server, then times its console. Build first.
// The directory is kept under .troupe/, so only the first run has to fill it.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { request } from 'undici';
import { launchChromium } from '../support/chromium.mjs';

const TASKS = 100_000;
const AGENT = `export default {
  description: 'Answers, or asks back',
  run: (turn) => (turn.text.startsWith('ask') ? turn.inputRequired('Which?') : turn.text),
};`;
const PRINCIPALS = Array.from({ length: 100 }, (_, n) => `p${n}`);
const root = join(import.meta.dirname, '..', '..');
const folder = join(root, '.troupe', 'console-measure');
const [stateDir, callers, agent] = ['state', 'callers.json', 'agent.mjs'].map((name) =>
  join(folder, name),
);
const secretOf = (principal) => `secret-of-${principal}`;
const running = new Set();

/** Resolves with the lines that the command prints, up to the console's URL. */
async function troupe(...args) {
  const env = Object.fromEntries(PRINCIPALS.map((name) => [name, secretOf(name)]));
  const child = spawn(process.execPath, [join(root, 'dist/cli/main.js'), ...args], {
    env,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  running.add(child);
  const urls = [];
  for await (const line of createInterface(child.stdout)) {
    urls.push(line.replace('Console: ', ''));
    if (line.includes('token=')) return urls;
  }
  throw new Error(`troupe ${args[0]} ended`);
}

async function stopAll() {
  for (const child of running) if (child.kill()) await once(child, 'exit');
  running.clear();
}

async function send(url, n) {
  const message = {
    messageId: randomUUID(),
    role: 'ROLE_USER',
    parts: [{ text: `${n % 97 ? 'task' : 'ask'} ${n}` }],
    contextId: `c${n % 1001}`,
    metadata: { 'outfitter-task/v1': { ticketRunId: `run${n % 13}` } },
  };
  const authorization = `Bearer ${secretOf(PRINCIPALS[n % PRINCIPALS.length])}`;
  const { body } = await request(`${url}/a2a`, {
    method: 'POST',
    headers: { authorization, 'content-type': 'application/json', 'a2a-version': '1.0' },
    body: JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params: { message } }),
  });
  const { error } = await body.json();
  if (error) throw new Error(error.message);
}

async function median(times, work) {
  const spans = [];
  while (spans.length < times) {
    const began = performance.now();
    await work();
    spans.push(performance.now() - began);
  }
  return Math.round(spans.toSorted((a, b) => a - b)[Math.floor(times / 2)]);
}

const listing = async (consoleUrl, query = '') =>
  (await fetch(`${consoleUrl.replace('?', 'api/tasks?')}&${query}`)).json();
const stored = async (consoleUrl) =>
  (await listing(consoleUrl)).counts.reduce((sum, [, count]) => sum + count, 0);

async function measure(browser, consoleUrl) {
  const list = (query) => listing(consoleUrl, query);
  let before = '';
  for (let page = 0; page < 200; page++) before = (await list(`before=${before}`)).older ?? '';
  const queries = {
    'newest tasks': '',
    '200 pages back': `before=${before}`,
    'by state': 'state=input_required',
    'by principal': 'principal=user:p7',
    'by ticket run': 'ticketRun=run7',
    'by context, under every principal': 'context=c7',
  };
  const ms = { stored: await stored(consoleUrl) };
  for (const [name, query] of Object.entries(queries))
    ms[name] = await median(21, () => list(query));
  const lookUp = `${consoleUrl.replace('?', 'api/id?')}&end=00000000`;
  ms['an id that no task has'] = await median(3, async () => (await fetch(lookUp)).text());
  const page = await browser.newPage();
  await page.goto(consoleUrl);
  ms['page load to first row'] = await median(7, async () => {
    await page.reload();
    await page.waitForFunction(() => document.querySelector('.row'));
  });
  await page.close();
  return ms;
}

let browser;
try {
  mkdirSync(folder, { recursive: true });
  writeFileSync(agent, AGENT);
  writeFileSync(
    callers,
    JSON.stringify(PRINCIPALS.map((principal) => ({ principal, secret_env: principal }))),
  );
  const flags = [
    '--port=0',
    '--log-level=error',
    '--state-dir',
    stateDir,
    '--credentials-file',
    callers,
  ];
  const [url, live] = await troupe('serve', agent, '--inspect', ...flags);
  let sent = await stored(live);
  await Promise.all(
    PRINCIPALS.map(async () => {
      while (sent < TASKS) await send(url, sent++);
    }),
  );
  browser = await launchChromium();
  const served = await measure(browser, live);
  await stopAll();
  const read = await measure(browser, (await troupe('inspect', stateDir))[0]);
  console.table(
    Object.fromEntries(
      Object.keys(served).map((name) => [
        name,
        { 'serve --inspect': served[name], inspect: read[name] },
      ]),
    ),
  );
} finally {
  await browser?.close();
  await stopAll();
}
