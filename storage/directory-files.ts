import { statSync } from 'node:fs';
import { join } from 'node:path';
import { A2AConfigError } from '../machines/errors.js';

export const MANIFEST_FILE = 'troupe.json';
export const LOCK_FILE = 'troupe.lock';
export const DATA_FILE = 'data.mdb';
const LMDB_READERS_FILE = 'lock.mdb';

/** A word as it must be typed in a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w./:@=+,-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

/** Refuses a directory, or a file of ours in it, that is not this user's alone. */
export function checkPrivate(directory: string): void {
  const user = process.getuid?.();
  if (user === undefined) return; // Windows has no such modes
  const files = [MANIFEST_FILE, LOCK_FILE, DATA_FILE, LMDB_READERS_FILE];
  for (const path of [directory, ...files.map((file) => join(directory, file))]) {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) continue;
    if (stats.uid !== user) {
      throw new A2AConfigError(
        `${path} belongs to another user (uid ${stats.uid}); ` +
          `run as that user, or take it over with: chown -R ${user} ${shellWord(directory)}`,
      );
    }
    if (stats.mode & 0o077) {
      throw new A2AConfigError(
        `${path} is open to other users (mode ${(stats.mode & 0o777).toString(8)}); ` +
          `mend it with: chmod ${stats.isDirectory() ? 700 : 600} ${shellWord(path)}`,
      );
    }
  }
}
