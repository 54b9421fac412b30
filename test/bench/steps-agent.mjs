import { setTimeout } from 'node:timers/promises';

const seen = { calls: 0, running: 0, most: 0 };

async function work() {
  seen.calls++;
  seen.most = Math.max(seen.most, ++seen.running);
  await setTimeout(10);
  seen.running--;
}

/** Writes the time, again and again. */
async function tick(turn, signal) {
  for (;;) {
    await setTimeout(50, undefined, { signal });
    await turn.write(`${performance.timeOrigin + performance.now()} `);
  }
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
    if (verb === 'hang') return turn.step('hang', () => new Promise(() => {}));
    if (verb === 'tick') return turn.step('tick', ({ signal }) => tick(turn, signal));
    let sum = 0;
    for (let index = 0; index < Number(argument); index++) {
      sum += await turn.step('count', () => (seen.calls++, 1));
    }
    if (verb === 'add') return `${sum} steps`;
    for (;;) await turn.ask('again', `${sum} steps`);
  },
};
