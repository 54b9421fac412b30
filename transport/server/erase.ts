/** Erasure for an operator who has the store, and no server. */
import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { ErasureTarget } from '../../runtime/operations/erasure-plan.js';
import { Runtime } from '../../runtime/runtime.js';
import { Secrets } from '../../runtime/services/secrets.js';
import type { Erased } from '../../storage/records.js';
import type { StoreReader } from '../../storage/store.js';
import { withAdviceIfInUse } from '../../storage/lmdb/lock.js';
import { homeOf, type Whereabouts } from './homes.js';
import { stderrLogger } from './log.js';
import { systemServices } from './service.js';
import { settingsOf } from './settings.js';

/**
 * Erases what `choose` resolves with, if anything; until then nothing is changed. A directory must
 * have no server. A database may have replicas, which are told to cancel what they run.
 */
export async function eraseStored(
  where: Partial<Whereabouts>,
  choose: (store: StoreReader) => Promise<ErasureTarget | undefined>,
): Promise<(ErasureTarget & Erased) | undefined> {
  const [limits, secrets] = [settingsOf(where), new Secrets()];
  const home = await homeOf(limits, secrets).catch((error: unknown) => {
    throw withAdviceIfInUse(error, 'stop it, or have it erase with -a URL');
  });
  let runtime: Runtime | undefined;
  try {
    if (!home?.binding) {
      const names = (await home?.members()) ?? [];
      const problem =
        names.length > 0
          ? `holds a set of agents (${names.join(', ')}); name the directory or schema of each in turn`
          : 'has never been served';
      throw new A2AConfigError(`${home?.name} ${problem}`);
    }
    const reader = await home.read();
    const target = await choose(reader).finally(() => reader.close());
    if (!target) return undefined;
    // It is never started, so it recovers nothing and runs no turn.
    runtime = new Runtime({
      ...systemServices(home),
      agent: { description: 'Erases', run: () => {} },
      log: await stderrLogger('error'),
      store: await home.open(home.binding),
      limits,
      secrets,
      severalPrincipals: false,
    });
    return { ...target, ...(await runtime.erasure.erase(target)) };
  } finally {
    await runtime?.close(0);
    await home?.release();
  }
}
