/** Serves from the built package, and says what it holds whenever its parent asks. */
import { readdirSync, statSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { serve } from '../../dist/index.js';

const agent = {
  description: 'Does a little of everything',
  async run(turn) {
    turn.state.last = turn.text;
    turn.remember(turn.text);
    if (turn.text === 'ask') return turn.inputRequired('Which?', { asked: true });
    if (turn.text === 'throw') throw new Error('as asked');
    if (turn.text === 'wait') await setTimeout(60_000, null, { signal: turn.signal });
    if (turn.text === 'store') await turn.sessionArtifacts.store('payload '.repeat(1000));
    for (const piece of ['one ', 'two ', 'three']) await turn.write(piece);
  },
};

const server = await serve(agent, JSON.parse(process.argv[2]));
process.send({ url: server.url });

async function measure() {
  for (let pass = 0; pass < 3; pass++) {
    globalThis.gc();
    await setTimeout(20); // finalizers run between collections
  }
  const { heapUsed, external } = process.memoryUsage();
  process.send({
    heap: heapUsed + external,
    handles: process.getActiveResourcesInfo().length,
    descriptors: readdirSync('/dev/fd').length,
    file: statSync('state/data.mdb').size,
  });
}

process.on('message', () => void measure());
process.on('disconnect', () => void server.close());
