import { existsSync, readdirSync, statfsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { A2AConfigError, messageOf, TroupeError } from '../../machines/protocol/errors.js';

export const MANIFEST_FILE = 'troupe.json';
export const LOCK_FILE = 'troupe.lock';
export const DATA_FILE = 'data.mdb';
export const SEAL_FILE = 'troupe.seal';
export const RESERVE_FILE = 'troupe.reserve';
export const LMDB_READERS_FILE = 'lock.mdb';

/** LMDB dies of SIGBUS when it creates its files on a full disk. */
const ROOM_TO_CREATE = 256 * 1024;

/** A word as it must be typed in a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w./:@=+,-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

export function isStateDirectory(directory: string): boolean {
  return existsSync(join(directory, MANIFEST_FILE));
}

/** The agents of a set, each of which has a state directory in this one. A hidden one is half made. */
export function membersIn(directory: string): string[] {
  const names = existsSync(directory) ? readdirSync(directory).toSorted() : [];
  return names.filter((name) => !name.startsWith('.') && isStateDirectory(join(directory, name)));
}

/** Refuses a directory, or a file of ours in it, that is not this user's alone. */
export function checkPrivate(directory: string): void {
  const user = process.getuid?.();
  if (user === undefined) return; // Windows has no such modes
  const files = [MANIFEST_FILE, LOCK_FILE, SEAL_FILE, RESERVE_FILE, DATA_FILE, LMDB_READERS_FILE];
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

export function hasRoom(directory: string): boolean {
  const { bavail, bsize } = statfsSync(directory);
  return bavail * bsize >= ROOM_TO_CREATE;
}

export function checkRoom(directory: string): void {
  if (!hasRoom(directory))
    throw new A2AConfigError(`the disk of ${directory} is full; free some space`);
}

/** Gives an error of the file system the name of the directory that it concerns. */
export function explain(directory: string, error: unknown): unknown {
  if (error instanceof TroupeError) return error;
  const message = `state directory ${directory} cannot be used: ${messageOf(error)}`;
  return new A2AConfigError(message, { cause: error });
}
