import { existsSync, readdirSync, type Stats, statfsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { A2AConfigError, messageOf, TroupeError } from '../../machines/protocol/errors.js';
import { shellWord } from '../shell.js';

export const MANIFEST_FILE = 'troupe.json';
export const LOCK_FILE = 'troupe.lock';
export const DATA_FILE = 'data.mdb';
export const SEAL_FILE = 'troupe.seal';
export const RESERVE_FILE = 'troupe.reserve';
export const LMDB_READERS_FILE = 'lock.mdb';

/** LMDB dies of SIGBUS when it creates its files on a full disk. */
const ROOM_TO_CREATE = 256 * 1024;

export function isStateDirectory(directory: string): boolean {
  return existsSync(join(directory, MANIFEST_FILE));
}

/** The agents of a set, each of which has a state directory in this one. A hidden one is half made. */
export function membersIn(directory: string): string[] {
  const names = existsSync(directory) ? readdirSync(directory).toSorted() : [];
  return names.filter((name) => !name.startsWith('.') && isStateDirectory(join(directory, name)));
}

export interface Access {
  /** Whether a state directory's group may use it too. */
  allowGroupAccess?: boolean;
}

const GROUP_ADVICE =
  "if its group is meant to have it, as with Kubernetes' fsGroup, add --allow-group-access";

/** What is wrong with who may use one file, or the directory itself. */
function exposureOf(
  path: string,
  stats: Stats,
  directory: string,
  access: Access,
): string | undefined {
  const user = process.getuid?.();
  if (user === undefined) return undefined; // Windows has no such modes
  const isOwn = stats.uid === user;
  const isInGroup = !!process.getgroups?.().includes(stats.gid);
  // A volume's top belongs to root, who lets anyone list it. Only its owner could change that.
  const barredBesideGroup = !isOwn && stats.isDirectory() ? 0o002 : 0o007;
  const isGroupsAlone = (isOwn || isInGroup) && !(stats.mode & barredBesideGroup);
  if (access.allowGroupAccess && isGroupsAlone) return undefined;
  const byGroup = stats.mode & 0o070 && !access.allowGroupAccess ? `${GROUP_ADVICE}, or else ` : '';
  if (!isOwn && !(access.allowGroupAccess && isInGroup)) {
    return (
      `belongs to another user (uid ${stats.uid}); ${byGroup}run as that user, ` +
      `or take it over with: chown -R ${user} ${shellWord(directory)}`
    );
  }
  if (!(stats.mode & 0o077)) return undefined;
  const mode = access.allowGroupAccess ? 'o=' : stats.isDirectory() ? 700 : 600;
  return (
    `is open to other users (mode ${(stats.mode & 0o777).toString(8)}); ` +
    `${byGroup}mend it with: chmod ${mode} ${shellWord(path)}`
  );
}

/** Refuses a directory, or a file of ours in it, that is not this user's alone, or its group's. */
export function checkPrivate(directory: string, access: Access): void {
  const files = [MANIFEST_FILE, LOCK_FILE, SEAL_FILE, RESERVE_FILE, DATA_FILE, LMDB_READERS_FILE];
  for (const path of [directory, ...files.map((file) => join(directory, file))]) {
    const stats = statSync(path, { throwIfNoEntry: false });
    const exposure = stats && exposureOf(path, stats, directory, access);
    if (exposure) throw new A2AConfigError(`${path} ${exposure}`);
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
