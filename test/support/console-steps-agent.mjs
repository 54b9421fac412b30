import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';

const DAY = 86_400_000;

const refuse = (words) => Promise.reject(Object.assign(new Error(words), { code: 'E_NO' }));
const hold = ({ signal }) => once(signal, 'abort');

/** Takes the steps that the first word of a message says, with the rest as its words. */
export default {
  name: 'stepper',
  description: 'Works in steps',
  resumable: true,
  async run(turn) {
    const [, verb, rest] = /^(\S*) ?(.*)$/s.exec(turn.text);
    switch (verb) {
      case 'refund': {
        await turn.step(`look up ${rest}`, () => ({ order: rest }));
        await turn.step('check', () => refuse(rest), { retries: 1, retryDelayMs: 1 }).catch(String);
        await turn.ask('approve', `Refund ${rest}?`, { timeoutMs: 2 * DAY });
        const settled = await turn.callback('settled');
        await turn.step('pay', () => ({ notify: settled.url }));
        return settled.wait();
      }
      case 'sleep':
        return turn.sleep(`nap ${rest}`, Number.parseInt(rest) || DAY);
      case 'retry':
        return turn.step('flaky', () => refuse('busy'), { retries: 1, retryDelayMs: DAY });
      case 'hold':
        return Promise.all([turn.step('pay', hold), turn.step('read', hold, { idempotent: true })]);
      case 'spin':
        return turn.step('spin', hold, { idempotent: true });
      case 'race':
        await Promise.race([turn.sleep('loser', DAY), turn.step('winner', () => null)]);
        return turn.inputRequired('And now?');
      case 'secret':
        return turn.step(process.env.BANK_KEY, () => [
          'x'.repeat(Number(rest)) + process.env.BANK_KEY,
        ]);
      case 'leak': {
        const { url } = await turn.callback('settled');
        const key = process.env.BANK_KEY;
        const address = `https://app:p@ss@bank.example/${encodeURIComponent(key)}?${new URLSearchParams({ key })}`;
        await turn.step('sign in', () => ({ key }));
        return turn.step(`pay with ${key} to ${url}`, () => refuse(`GET ${address}`));
      }
      case 'many':
        for (let done = 0; done < Number(rest); done += 100) {
          const some = Array.from({ length: 100 }, (_, n) => turn.step('item', () => done + n + 1));
          await Promise.all(some);
        }
        return 'done';
      case 'paced':
        await turn.step('before', () => setTimeout(50));
        await turn.sleep('wait', 2000);
        return turn.step('after', () => setTimeout(50));
      case 'fetch':
        await turn.step('draw', () => Math.random());
        return turn.step('fetch', async () => (await fetch(rest)).statusText);
      case 'gated': {
        // Nothing that it does between these steps is public.
        const { existsSync } = await import('node:fs');
        await turn.step('first', async () => {
          while (!existsSync(rest)) await setTimeout(20);
        });
        return turn.step('second', hold);
      }
      default:
        return verb;
    }
  },
};
