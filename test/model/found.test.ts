/** Histories in which the model once caught the product out, each cut to its few steps. */
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { settingsOf } from '../../transport/server/settings.js';
import { Tally } from '../support/depth.js';
import { folder } from '../support/files.js';
import { message } from '../support/rpc.js';
import { directoryIn } from './runtime/media.js';
import { Model } from './runtime/model.js';
import { World } from './runtime/world.js';

/** What has this label happens only when nothing else can. */
function holdingBack(late: string): any {
  const waiting: (() => void)[] = [];
  return {
    schedule: (_, label) =>
      new Promise<void>((resolve) => waiting[label === late ? 'unshift' : 'push'](resolve)),
    count: () => waiting.length,
    waitOne: async () => waiting.pop()?.(),
    waitAll: async () => waiting.splice(0).forEach((resolve) => resolve()),
  };
}

async function started(scheduler = fc.sample(fc.scheduler(), { seed: 1, numRuns: 1 })[0]!) {
  const model = new Model(settingsOf({}), new Tally());
  const world = new World(model, scheduler, directoryIn(folder()));
  await world.boot();
  onTestFinished(() => world.close());
  await world.ready();
  return { model, world };
}

test('a task is marked as interrupted even if the first write of its recovery fails', async () => {
  const { model, world } = await started();
  world.callers.send('user:alice', message('work'), 'immediate');
  await world.proceed();
  world.faults = ['fails'];
  world.crash();
  await world.proceed();
  expect(model.kept[0]!.log.at(-1)!.view.metadata).toMatchObject({
    kedi_interruption: { reason: 'server_interrupted' },
  });
});

test('a lowered bound takes the tasks that the same start has failed', async () => {
  const { model, world } = await started(holdingBack('outline answers'));
  for (const contextId of ['a', 'b', 'c']) {
    world.callers.send('user:alice', message('work', { contextId }), 'immediate');
  }
  await world.proceed();
  world.nextLimits.maxTasksPerPrincipal = 1;
  world.crash();
  await world.proceed();
  expect(model.kept.map(({ state }) => state)).toEqual(['failed']);
});
