/**
 * The outside world of refund.ts: a bank, with the shop's orders and a mail service thrown in.
 * It pays every request to pay, even one that it has seen before, and prints each payment.
 *
 * node examples/bank.mjs [--port 8100] [--delay 2000]
 */
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { parseArgs } from 'node:util';

const { values: flags } = parseArgs({
  options: {
    port: { type: 'string', default: '8100' },
    // The milliseconds that a payment takes, and then its callback: time to kill the agent.
    delay: { type: 'string', default: '2000' },
  },
});

const payments = [];
const letters = new Map();

async function callBack(url, receipt) {
  const headers = { 'content-type': 'application/json' };
  const post = () => fetch(url, { method: 'POST', headers, body: JSON.stringify({ receipt }) });
  await setTimeout(Number(flags.delay));
  while (!(await post().catch(() => {}))?.ok) await setTimeout(250);
  console.log(`called back with ${receipt}`);
}

const ROUTES = {
  'GET orders': (id) => ({ id, buyer: 'ada@example.com', amount: 42 }),
  'GET payments': (key) => ({ paid: payments.some((payment) => payment.key === key) }),
  'GET books': () => ({ payments, letters: [...letters.values()] }),
  async 'POST payments'({ key, order, notify }) {
    const receipt = `receipt ${payments.length + 1}`;
    payments.push({ key, order: order.id, amount: order.amount });
    console.log(`PAID ${order.amount} for order ${order.id}`);
    await setTimeout(Number(flags.delay));
    void callBack(notify, receipt);
    return { accepted: true };
  },
  // Unlike a payment, a letter goes once for each key.
  'POST mail'({ key, to, receipt }) {
    if (!letters.has(key)) console.log(`mailed ${receipt} to ${to}`);
    letters.set(key, { to, receipt });
    return { sent: true };
  },
};

async function respond(request, response) {
  const [, kind, id] = request.url.split('/');
  const route = ROUTES[`${request.method} ${kind}`];
  if (!route) return response.writeHead(404).end();
  try {
    response.end(JSON.stringify(await route(request.method === 'POST' ? await json(request) : id)));
  } catch (error) {
    response.writeHead(400).end(error.message);
  }
}

const server = createServer((request, response) => void respond(request, response));
server.listen(Number(flags.port), '127.0.0.1', () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
