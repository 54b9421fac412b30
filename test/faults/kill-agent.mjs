import { appendFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

const busy = new Set();

/** Leaves a line in `effects` for each turn that it begins. Its text is `<name> <kind>`. */
export default {
  description: 'Does work that must not happen twice',
  async run(turn) {
    const [name, kind] = turn.text.split(' ');
    if (kind === 'recall') return { history: await turn.history(), last: turn.state.last ?? null };

    const { taskId, principal, contextId } = turn;
    const session = `${principal} ${contextId}`;
    const overlaps = busy.has(session);
    appendFileSync('effects', `${JSON.stringify({ name, taskId, session, overlaps })}\n`);
    busy.add(session);
    try {
      turn.remember(name);
      turn.state.last = name;
      for (const piece of [1, 2, 3]) {
        await turn.write(`${name}.${piece};`);
        if (kind === 'slow') await setTimeout(5);
      }
      if (kind === 'throw') throw new Error('as asked');
      return kind === 'ask' ? turn.inputRequired(name) : turn.complete(name);
    } finally {
      busy.delete(session);
    }
  },
};
