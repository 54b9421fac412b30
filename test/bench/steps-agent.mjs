import { setTimeout } from 'node:timers/promises';

const seen = { calls: 0, running: 0, most: 0 };

async function work() {
  seen.calls++;
  seen.most = Math.max(seen.most, ++seen.running);
  await setTimeout(10);
  seen.running--;
}

/** The agent of the rows about durable steps. */
export default {
  description: 'Does what the benchmark says, in steps',
  resumable: true,
  async run(turn) {
    const [verb, argument] = turn.text.split(' ');
    if (verb === 'report') return seen;
    if (verb === 'sleep') {
      await turn.sleep('nap', new Date(Number(argument)));
      return turn.step('work', work);
    }
    let sum = 0;
    for (let index = 0; index < Number(argument); index++) {
      sum += await turn.step('count', () => (seen.calls++, 1));
    }
    for (;;) await turn.ask('again', `${sum} steps`);
  },
};
