import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

/** The steps that are running, each with its session. */
const running = new Set();

/**
 * Its text is `<name> <kind>`. A step is idempotent if its name begins with `read`. Each call of a
 * step's function leaves a line in `effects`, with a mark of its own that it also writes and returns.
 */
export default {
  description: 'Does work in steps that must not happen twice',
  resumable: true,
  async run(turn) {
    const [name, kind] = turn.text.split(' ');
    if (kind === 'recall') return { history: await turn.history(), count: turn.state.count ?? 0 };

    const { taskId, principal, contextId } = turn;
    const session = `${principal} ${contextId}`;
    /** The marks of the steps that have finished. */
    const after = [];

    async function work(step, { key, attempt }) {
      const overlaps = [...running].some((one) => one.session === session && one.taskId !== taskId);
      const fails = step === 'read-flaky' && attempt === 1;
      const effect = { taskId, session, step, key, mark: randomUUID(), after, fails, overlaps };
      appendFileSync('effects', `${JSON.stringify(effect)}\n`);
      running.add(effect);
      try {
        await turn.write(`in ${step} ${effect.mark};`);
        await setTimeout(Math.random() * 5);
        if (fails) throw new Error('as asked');
        if (step === 'read') turn.remember(`${name} inside`);
        return effect.mark;
      } finally {
        running.delete(effect);
      }
    }
    async function step(step) {
      const options = step.startsWith('read')
        ? { idempotent: true, retries: 1, retryDelayMs: 5 }
        : {};
      const mark = await turn.step(step, (context) => work(step, context), options);
      after.push(mark);
      await turn.write(`after ${step} ${mark};`);
    }

    turn.state.count = (turn.state.count ?? 0) + 1;
    turn.remember(`${name} outside`);
    await step('read');
    if (kind === 'sleep') await turn.sleep('nap', 30);
    if (kind === 'ask') await turn.ask('approve', 'Go on?');
    if (kind === 'retry') await step('read-flaky');
    if (kind === 'together') await Promise.all(['pay-left', 'read-beside', 'pay-right'].map(step));
    if (kind === 'careful') {
      await step('pay-or-doubt').catch((error) => {
        if (error.name !== 'StepInterruptedError') throw error;
        return turn.write('in doubt;');
      });
    } else {
      await step('pay');
    }
    await step('read-last');
  },
};
