/** What a history's state is kept on, from one run of the server to the next. */
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { keyedStore } from '../../../storage/keyed/keyed-store.js';
import { LmdbKeyspace } from '../../../storage/lmdb/keyspace.js';
import type { Store } from '../../../storage/store.js';

export const POWER_CUT = new Error('the power is off');

export interface Mounted {
  store: Store;
  /** The methods whose writes it puts into one transaction. */
  sharing: string[];
  /** After one more transaction, not one more call, so that a commit made of two is torn. */
  cutPowerSoon(): void;
}

export interface Medium {
  mount(now: () => number): Promise<Mounted>;
  erase(): Promise<void>;
}

export function directoryIn(root: string): Medium {
  const directory = mkdtempSync(join(root, 'state-'));
  return {
    async mount(now) {
      const keyspace = await LmdbKeyspace.open(directory);
      const write = keyspace.write.bind(keyspace);
      let transactionsLeft = Infinity;
      keyspace.write = (changes) =>
        transactionsLeft-- > 0 ? write(changes) : Promise.reject(POWER_CUT);
      return {
        store: keyedStore(keyspace, { now }),
        sharing: ['commit', 'put', 'remove', 'advance'],
        cutPowerSoon: () => (transactionsLeft = 1),
      };
    },
    erase: async () => rmSync(directory, { recursive: true }),
  };
}
