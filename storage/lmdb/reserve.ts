import { randomBytes } from 'node:crypto';
import { rmSync, statfsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RESERVE_FILE } from './directory-files.js';

const RESERVE_BYTES = 1024 * 1024;

/**
 * LMDB writes new pages to delete old ones, so on a full disk it could free nothing. A file holds
 * some room for that day. It is made whenever the disk can easily spare it.
 */
export function keepReserve(directory: string): void {
  const path = join(directory, RESERVE_FILE);
  try {
    if (statSync(path, { throwIfNoEntry: false })?.size === RESERVE_BYTES) return;
    const { bavail, bsize } = statfsSync(directory);
    // Random, since a file system may compress.
    if (bavail * bsize > 4 * RESERVE_BYTES) {
      writeFileSync(path, randomBytes(RESERVE_BYTES), { mode: 0o600 });
    }
  } catch {
    // The server works without it.
  }
}

/** Says whether there was one. */
export function spendReserve(directory: string): boolean {
  const path = join(directory, RESERVE_FILE);
  const isThere = statSync(path, { throwIfNoEntry: false }) !== undefined;
  rmSync(path, { force: true });
  return isThere;
}
