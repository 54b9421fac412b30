/**
 * Refunds an order, and pays once however its server ends. It needs no key: bank.mjs stands in for
 * the outside world. After `npm ci`, run each of these in a terminal of its own:
 *
 * node examples/bank.mjs
 * node dist/cli/main.js serve examples/refund.ts --state-dir .troupe/refund --allow-unauthenticated
 * node dist/cli/main.js chat -a http://127.0.0.1:8000 --resend
 *
 * Say "Refund order 7" and then "yes". At any moment, kill the server and start it again:
 *
 * kill -9 $(cat .troupe/refund/troupe.lock)
 *
 * The chat goes on, and the bank prints one payment. If you change this file meanwhile, start the
 * server with `--on-change adopt`.
 */
import { approvalRequest, defineAgent, StepInterruptedError, type Turn } from 'a2a-troupe';

const BANK = process.env.BANK_URL ?? 'http://127.0.0.1:8100';
const DAY = 86_400_000;
const SAFE_TO_REPEAT = { idempotent: true, retries: 3 };

type Order = { id: string; buyer: string; amount: number };

export default defineAgent({
  name: 'Refund',
  description: 'Refunds an order',
  resumable: true,
  async run(turn) {
    const [id] = /\d+/.exec(turn.text) ?? [];
    if (!id) return turn.reject('Name an order, as in "Refund order 7".');
    const order = await turn.step('look up', () => call<Order>(`/orders/${id}`), SAFE_TO_REPEAT);

    const answer = await turn.ask('approve', approvalRequest('refund', order));
    if (!answer.approved) return turn.reject('Not approved.');

    const settled = await turn.callback<{ receipt: string }>('settled');
    await pay(turn, order, settled.url);
    const { receipt } = await settled.wait({ timeoutMs: 3 * DAY });

    await turn.sleep('cool off', 2000);
    const letter = { to: order.buyer, receipt };
    await turn.step('mail', ({ key }) => call('/mail', { key, ...letter }), SAFE_TO_REPEAT);
    return `Refunded ${order.amount} to ${order.buyer}, with ${receipt}.`;
  },
});

/** This bank pays as often as it is asked to, so the step is not idempotent. */
async function pay(turn: Turn, order: Order, notify: string): Promise<void> {
  try {
    await turn.step('pay', ({ key }) => call('/payments', { key, order, notify }));
  } catch (error) {
    if (!(error instanceof StepInterruptedError)) throw error;
    // The server ended in the middle of the step, so only the bank knows what came of it. Where a
    // request can arrive late, the bank must also refuse a key that it has called unpaid.
    const ask = () => call<{ paid: boolean }>(`/payments/${error.key}`);
    const { paid } = await turn.step('ask the bank', ask, SAFE_TO_REPEAT);
    if (!paid) await pay(turn, order, notify);
  }
}

async function call<T>(path: string, body?: object): Promise<T> {
  const response = await fetch(BANK + path, body && { method: 'POST', body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`the bank answered ${response.status} to ${path}`);
  return (await response.json()) as T;
}
