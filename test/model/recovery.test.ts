import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PATIENCE, runs, Tally } from '../support/depth.js';
import { folder } from '../support/files.js';
import { bounds, commands } from './runtime/commands.js';
import { Model, PRINCIPALS } from './runtime/model.js';
import { onTheWire, viewOf } from './runtime/view.js';
import { World } from './runtime/world.js';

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
      dedupeWindowMs: fc.constantFrom(3_600_000, 10_000),
    }),
  )
  .map(([retention, rest]) => ({ ...retention, ...rest }));

/** However a history went: on a sound disk all work ends, and a last crash loses none of it. */
async function windDown(model: Model, world: World) {
  const { callers, cast } = world;
  world.faults = [];
  do {
    for (const turn of model.running) cast.end(turn, 'completed');
    await world.proceed();
    world.advance(1000);
    await world.proceed();
  } while (model.running.length > 0 || model.stopping);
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

test(
  'no history of calls, faults and restarts breaks a promise',
  { timeout: PATIENCE },
  async () => {
    const root = folder();
    const tally = new Tally();
    const histories = fc.commands([commands], {
      maxCommands: 80,
      size: 'max',
      disableReplayLog: true,
    });
    await fc.assert(
      fc.asyncProperty(limits, histories, fc.scheduler(), async (limits, history, scheduler) => {
        const directory = mkdtempSync(join(root, 'state-'));
        const model = new Model(limits, tally);
        const real = new World(model, scheduler, directory);
        tally.step('histories', 500);
        await real.boot();
        try {
          await fc.asyncModelRun(() => ({ model, real }), history);
          await windDown(model, real);
        } finally {
          await real.close();
          rmSync(directory, { recursive: true });
        }
      }),
      runs(200, 10_000),
    );

    const each = (kind: string, names: string) =>
      names.split(', ').map((name) => `${kind} ${name}`);
    expect(
      tally.missing([
        ...each('status:', 'completed, input_required, auth_required, rejected, canceled'),
        ...each('failed:', 'crash, shutdown, storage, agent threw'),
        ...each('failed:', 'timeout, pause timeout, stuck session'),
        ...each('refused:', 'TASK_NOT_FOUND, TASK_NOT_CANCELABLE, UNSUPPORTED_OPERATION'),
        ...each('refused:', 'DUPLICATE_MESSAGE_ID, LIMIT_REACHED, NOT_ACCEPTING_WORK'),
        'refused: STORAGE_FAILED',
        ...each('write:', 'fails, crash before, crash after'),
        ...each('crash while', 'serving, recovering'),
        ...each('task dropped at', 'creation, start'),
        ...each('session dropped at', 'creation, start'),
        ...each('events read by', 'send, subscribe, replay'),
        ...each('late', 'write, result'),
        ...each('abandoned a pause that was', 'stored, lost'),
        'parked',
        'kept turn started',
        'credential asked for again',
      ]),
    ).toEqual([]);
  },
);
