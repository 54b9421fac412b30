/** The rows about durable steps. */
import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import { DURABLE, newDirectory, ROOM_FOR_ALL, withServer } from './contestants.mjs';
import { alternate, inParallel, times, typicalTime } from './measure.mjs';
import { compare, ratio, table } from './report.mjs';

const HOUR = 3_600_000;
const SLOTS = 64;

const withSteps = (flags, work, how) =>
  withServer(DURABLE, work, { agent: 'steps-agent.mjs', flags, ...how });

export async function sleepers({ rounds, scale }) {
  const tasks = scale(100_000);
  const sleep = async ({ client, usage }) => {
    const empty = await usage('heap');
    await inParallel(64, times(tasks), () => client.sleep(Date.now() + 24 * HOUR));
    return { 'more heap MB': ((await usage('heap')).heapBytes - empty.heapBytes) / 1e6 };
  };
  const samples = await alternate(Math.min(rounds, 2), [DURABLE], () =>
    withSteps(ROOM_FOR_ALL, sleep),
  );
  table(`${tasks} sleeping tasks (${ROOM_FOR_ALL.join(' ')})`, samples);
}

export async function dueTogether({ rounds, scale }) {
  const sizes = Object.fromEntries(
    [scale(1000), scale(10_000)].map((size) => [`${size} sleepers`, size]),
  );
  const flags = [...ROOM_FOR_ALL, '--max-concurrency', String(SLOTS)];
  const samples = await alternate(rounds, Object.keys(sizes), async (name) => {
    const tasks = sizes[name];
    const [directory, due] = [newDirectory(), Date.now() + HOUR];
    const fill = ({ client }) => inParallel(64, times(tasks), () => client.sleep(due));
    await withSteps(flags, fill, { directory });
    const wake = async ({ client }) => {
      // From when it listens: the start itself would hide how the waking grows.
      const began = performance.now();
      while ((await client.count('TASK_STATE_WORKING')) > 0) await setTimeout(50);
      const seconds = (performance.now() - began) / 1000;
      assert.equal(await client.count('TASK_STATE_COMPLETED'), tasks);
      const { calls, most } = await client.report();
      assert.equal(calls, tasks);
      assert.ok(most <= SLOTS, `${most} steps ran at once`);
      return { 's to the last': seconds, 'tasks/s': tasks / seconds, 'most at once': most };
    };
    // With its clock an hour ahead, however long they took to fall asleep.
    return withSteps(flags, wake, { directory, aheadMs: HOUR });
  });
  table(`Sleepers due at a start, each with a step of 10 ms (${flags.join(' ')})`, samples);
  const [few, many] = Object.keys(samples);
  compare('Time for ten times the sleepers', ratio(samples, 's to the last', many, few));
}

export async function resumption({ rounds, scale }) {
  const flags = ['--max-steps', '20000'];
  const sizes = [scale(1000), scale(10_000)];
  const samples = await withSteps(flags, async ({ client }) => {
    // Each answer has the task replay all its steps, and ask again with their sum.
    const answers = {};
    for (const size of sizes) {
      const question = `${size} steps`;
      const { id } = await client.pause(`count ${size}`, question);
      answers[question] = () => client.pause('again', question, id);
      await typicalTime(3, answers[question]);
    }
    const samples = await alternate(rounds, Object.keys(answers), async (name) => ({
      ms: await typicalTime(5, answers[name]),
    }));
    assert.equal((await client.report()).calls, sizes[0] + sizes[1], 'a finished step ran again');
    return samples;
  });
  table(`Resuming a task with finished steps (${flags.join(' ')})`, samples);
  const [few, many] = Object.keys(samples);
  compare('Time for ten times the steps', ratio(samples, 'ms', many, few));
}
