import assert from 'node:assert/strict';
import fc from 'fast-check';
import { onTestFinished, vi } from 'vitest';
import { Tally } from '../../support/depth.js';
import { bounds, commands } from './commands.js';
import type { Medium } from './media.js';
import { Model, PRINCIPALS } from './model.js';
import { onTheWire, viewOf } from './view.js';
import { isOwed } from './webhooks.js';
import { World } from './world.js';

const limits = fc
  .tuple(
    fc.oneof(fc.constant({ maxTasks: 100, maxTasksPerPrincipal: 100, maxSessions: 100 }), bounds),
    fc.record({
      keepQueued: fc.boolean(),
      maxConcurrency: fc.constantFrom(8, 2, 1),
      maxPendingTasks: fc.constantFrom(100, 100, 5),
      maxStreams: fc.constantFrom(100, 100, 3),
      turnTimeoutMs: fc.constantFrom(0, 20_000),
      pauseTimeoutMs: fc.constantFrom(0, 30_000),
      pushRetryWindowMs: fc.constantFrom(3_600_000, 10_000),
      dedupeWindowMs: fc.constantFrom(3_600_000, 10_000),
    }),
  )
  .map(([retention, rest]) => ({ ...retention, ...rest }));

/** However a history went: on a sound disk all work ends, and a last crash loses none of it. */
async function windDown(model: Model, world: World) {
  const { callers, cast } = world;
  world.faults = [];
  world.receivers.replies = [];
  do {
    for (const turn of model.running) cast.end(turn, 'completed');
    await world.proceed();
    world.advance(model.kept.some(isOwed) ? 10_000 : 1000);
    await world.proceed();
  } while (model.running.length > 0 || model.stopping || model.kept.some(isOwed));
  assert.deepEqual([model.pending.length, world.runtime.refusal], [0, undefined]);

  world.crash();
  await world.proceed();
  for (const principal of PRINCIPALS) callers.list(principal);
  for (const reader of callers.readers.filter(({ taskId }) => taskId)) {
    callers.reconnect(reader);
    await world.proceed();
    callers.get(reader.principal, reader.taskId!, (task) =>
      assert.deepEqual(reader.view, viewOf(onTheWire(task)), 'a stream folds to what GetTask says'),
    );
    for (const call of callers.open) if (call.reader) callers.hangUp(call);
  }
  await world.proceed();
}

/** Runs each history on a medium of its own, and resolves with what they came across. */
export async function checkHistories(newMedium: () => Medium, runs: fc.Parameters<unknown>) {
  // The jitter of a webhook's retries is the one thing that is not handed in.
  const random = vi.spyOn(Math, 'random').mockReturnValue(0.5);
  onTestFinished(() => random.mockRestore());
  const tally = new Tally();
  const histories = fc.commands([commands], {
    maxCommands: 80,
    size: 'max',
    disableReplayLog: true,
  });
  await fc.assert(
    fc.asyncProperty(limits, histories, fc.scheduler(), async (limits, history, scheduler) => {
      const medium = newMedium();
      const model = new Model(limits, tally);
      const real = new World(model, scheduler, medium);
      tally.step('histories', 500);
      await real.boot();
      try {
        await fc.asyncModelRun(() => ({ model, real }), history);
        await windDown(model, real);
      } finally {
        await real.close();
        await medium.erase();
      }
    }),
    runs,
  );
  return tally;
}
