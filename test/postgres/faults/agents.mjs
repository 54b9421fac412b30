/**
 * Two agents that leave a line in `effects` as each piece of work begins, and one as it ends. A
 * message's text is `<name> <kind>`. A step is idempotent if its name begins with `read`.
 */
import { randomUUID } from 'node:crypto';
import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const note = (line) => appendFileSync('effects', `${JSON.stringify(line)}\n`);

/** Resolves with a mark that is this call's own. Held work lasts for as long as the file `hold`. */
async function work(turn, step, { signal, key, attempt = 1 }, after = []) {
  const { taskId } = turn;
  const mark = randomUUID();
  note({ mark, taskId, step, key, attempt, after, replica: process.pid });
  try {
    await turn.write(`in ${step} ${mark};`);
    await sleep(Math.random() * 40);
    const isHeld = step.endsWith('held') && attempt === 1;
    while (isHeld && existsSync('hold')) await sleep(50, undefined, { signal });
    return mark;
  } finally {
    note({ ended: mark });
  }
}

const recall = async (turn) => ({ history: await turn.history(), count: turn.state.count ?? 0 });

function addToSession(turn, mark) {
  turn.state.count = (turn.state.count ?? 0) + 1;
  turn.remember(mark);
}

export const plain = {
  description: 'Does work that must not happen twice',
  async run(turn) {
    const [, kind] = turn.text.split(' ');
    if (kind === 'recall') return recall(turn);
    const mark = await work(turn, kind, { signal: turn.signal });
    await turn.write(`after ${kind} ${mark};`);
    addToSession(turn, mark);
    return kind === 'ask' ? turn.inputRequired('Go on?') : undefined;
  },
};

export const resumable = {
  description: 'Does work in steps that must not happen twice',
  resumable: true,
  async run(turn) {
    const [name, kind] = turn.text.split(' ');
    if (kind === 'recall') return recall(turn);
    /** The marks of the steps that have finished. */
    const after = [];

    async function step(step, first = async () => {}) {
      const call = async (context) => (await first(), work(turn, step, context, after));
      const mark = await turn.step(step, call, { idempotent: step.startsWith('read') });
      after.push(mark);
      await turn.write(`after ${step} ${mark};`);
    }

    await step('read');
    if (kind.endsWith('held')) await step(kind);
    if (kind === 'sleep') await turn.sleep('nap', 300);
    if (kind === 'ask') await turn.write(`heard ${(await turn.ask('approve', 'Go on?')).text};`);
    if (kind === 'callback') {
      const { url, wait } = await turn.callback('settled');
      const order = { method: 'POST', body: JSON.stringify({ url, name }) };
      await step('read-order', () => fetch(process.env.BANK, order));
      await turn.write(`heard ${await wait()};`);
    }
    await step('pay');
    await step('read-last');
    addToSession(turn, after.at(-1));
  },
};
