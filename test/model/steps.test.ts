import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keyedStore } from '../../storage/keyed/keyed-store.js';
import { MemoryKeyspace } from '../../storage/keyed/memory.js';
import { PATIENCE, runs, Tally } from '../support/depth.js';
import { stateOf } from '../support/rpc.js';
import { expectedOf, type Program, programs } from './steps/program.js';
import { type Fault, FAULTS, Trial } from './steps/trial.js';

const tally = new Tally();

/** Runs the program through these faults, and resolves with how many commits that took. */
async function check(program: Program, faults: [number, Fault][]) {
  const trial = new Trial(program, keyedStore(new MemoryKeyspace()), faults);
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

test(
  'whatever befalls any commit, no step runs twice and the task comes to the same',
  { timeout: PATIENCE },
  async () => {
    const laterFaults = fc.array(
      fc.tuple(fc.integer({ min: 1, max: 6 }), fc.constantFrom(...FAULTS)),
      { maxLength: 2 },
    );
    await fc.assert(
      fc.asyncProperty(programs, laterFaults, async (program, later) => {
        tally.step('programs', 100);
        for (const { type } of program) tally.add(type);
        const commits = await check(program, []);
        for (let at = 1; at <= commits; at++) {
          for (const fault of FAULTS) {
            await check(program, [
              [at, fault],
              ...later.map(([after, next]): [number, Fault] => [at + after, next]),
            ]);
          }
        }
      }),
      runs(30, 2000),
    );
    expect(
      tally.missing([
        ...'step, sleep, ask, callback, write, progress, change the session, side by side'.split(
          ', ',
        ),
        ...['completed', 'failed'].flatMap((state) => [state, `${state}, with a step in doubt`]),
        'canceled',
      ]),
    ).toEqual([]);
  },
);
