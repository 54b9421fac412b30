import { hash } from 'node:crypto';
import { checkDataFile } from '../../storage/lmdb/data-file/check.js';
import { Snapshot } from '../../storage/lmdb/data-file/snapshot.js';
import { SEED } from './depth.js';

/** Whole numbers below a bound, the same ones for the same `TROUPE_SEED` and name. */
export function dice(name: string) {
  let state = hash('sha1', `${SEED} ${name}`, 'buffer').readUInt32BE();
  return (below: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

/** What a start that finds no seal does to the file. It throws at the first damage. */
export function checkFile(directory: string) {
  const snapshot = new Snapshot(directory);
  try {
    checkDataFile(snapshot);
    return snapshot.header;
  } finally {
    snapshot.close();
  }
}
