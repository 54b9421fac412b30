import { FORMAT } from '../../home.js';
import { putEntry } from '../../keyed/fill.js';
import { keys } from '../../keyed/layout.js';
import { Transaction } from '../../keyed/transaction.js';
import { censusOf, type StateInfo } from '../../tools/info.js';
import { checkEmpty, type Load, type Site } from '../../tools/site.js';
import { refuse } from '../../damage.js';
import type { Access } from '../directory-files.js';
import { openReadOnly } from '../read-only.js';
import { isSealed } from '../seal.js';
import { advise } from '../soundness.js';
import { makeDirectory } from './new-directory.js';
import { directorySource, readDirectory } from './reading.js';

function describe(directory: string): Promise<StateInfo> {
  return readDirectory(directory, refuse, async (reading) => {
    const { commit, pageSize, rows } = reading.snapshot.header;
    const sealed = isSealed(directory);
    if (!sealed) reading.checkFile();
    const sizes = { fileBytes: reading.bytes(), usedBytes: rows.pages * pageSize };
    return { ...reading.manifest, commit, sealed, ...sizes, ...(await censusOf(reading.store)) };
  }).catch((error: unknown) => {
    throw advise(directory, error);
  });
}

function fill(
  directory: string,
  { binding, batches, approve }: Load,
  access?: Access,
): Promise<void> {
  return makeDirectory(directory, {
    ...access,
    manifest: { format: FORMAT, binding },
    checkReplaceable: () =>
      readDirectory(directory, refuse, (reading) => checkEmpty(directory, reading)),
    async write(rows) {
      // As in any new store, so that one with no records is not taken for one that was emptied.
      await rows.write({ put: new Map([[keys.probe, '']]) });
      for await (const batch of batches) {
        const writer = new Transaction(rows);
        for (const entry of batch) putEntry(writer, entry);
        await rows.write(writer.finish());
      }
    },
    approve: (staging) => approve(directorySource(staging)),
  });
}

export function directorySite(directory: string, access?: Access): Site {
  return {
    name: directory,
    ...directorySource(directory),
    describe: () => describe(directory),
    follow: () => openReadOnly(directory),
    fill: (load) => fill(directory, load, access),
  };
}
