import assert from 'node:assert/strict';
import fc from 'fast-check';
import { Tally } from '../../support/depth.js';
import { stateOf } from '../../support/rpc.js';
import { expectedOf, type Program, programs } from './program.js';
import { type Fault, FAULTS, type Mount, Trial } from './trial.js';

/** Runs the program through these faults, and resolves with how many commits that took. */
async function check(program: Program, mount: Mount, faults: [number, Fault][], tally: Tally) {
  const trial = new Trial(program, mount, faults);
  try {
    const { task, outcome } = await trial.run();
    const expected = expectedOf(program);
    expected.session.artifacts.sort();
    const state = stateOf(task);
    if (state !== 'completed') {
      assert.deepEqual(
        outcome.session,
        { count: 0, history: [], artifacts: [] },
        'only a completion commits',
      );
    }
    if (state === 'canceled') {
      assert(faults.some(([, fault]) => fault === 'cancel'));
    } else if (task.metadata?.kedi_interruption) {
      assert(
        trial.doubted.some((place) => String(outcome.end).includes(`"${place}"`)),
        'an interruption names its step',
      );
    } else if (trial.doubted.length === 0) {
      assert.deepEqual(outcome, expected);
    }
    for (const told of [outcome.written, outcome.progress, outcome.session.history]) {
      assert.equal(new Set(told).size, told.length, 'nothing is told or remembered twice');
    }
    tally.add(`${state}${trial.doubted.length > 0 ? ', with a step in doubt' : ''}`);
    return trial.commits;
  } catch (error: any) {
    throw Object.assign(error, {
      message: `with the faults ${JSON.stringify(faults)}: ${error.message}`,
    });
  }
}

interface Trials {
  /** Gives the way to an empty store. */
  empty: () => Promise<Mount>;
  /** The faults to try at the next commit. */
  nextFaults: () => readonly Fault[];
}

/** Resolves with what the programs came across. */
export async function checkPrograms({ empty, nextFaults }: Trials, runs: fc.Parameters<unknown>) {
  const tally = new Tally();
  const laterFaults = fc.array(
    fc.tuple(fc.integer({ min: 1, max: 6 }), fc.constantFrom(...FAULTS)),
    { maxLength: 2 },
  );
  await fc.assert(
    fc.asyncProperty(programs, laterFaults, async (program, later) => {
      tally.step('programs', 100);
      for (const { type } of program) tally.add(type);
      const commits = await check(program, await empty(), [], tally);
      for (let at = 1; at <= commits; at++) {
        const then = later.map(([after, next]): [number, Fault] => [at + after, next]);
        for (const fault of nextFaults()) {
          await check(program, await empty(), [[at, fault], ...then], tally);
        }
      }
    }),
    runs,
  );
  return tally;
}
