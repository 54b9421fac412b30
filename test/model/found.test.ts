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

async function started() {
  const model = new Model(settingsOf({}), new Tally());
  const world = new World(
    model,
    fc.sample(fc.scheduler(), { seed: 1, numRuns: 1 })[0]!,
    directoryIn(folder()),
  );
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
