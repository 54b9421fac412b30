/**
 * A clean stop notes how it left the data file. A start that finds the file so need not read it
 * through, and takes the same time however much is stored.
 */
import { readFileSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Snapshot } from './data-file/snapshot.js';
import { DATA_FILE, SEAL_FILE } from './directory-files.js';

export interface Seal {
  commit: number;
  /** Any write, copy or replacement changes this. */
  file: string;
}

/** Some file systems keep time in steps this long. */
const CLOCK_STEP_MS = 2000;

function identify(directory: string): string {
  const { ino, size, mtimeNs, ctimeNs } = statSync(join(directory, DATA_FILE), { bigint: true });
  return [ino, size, mtimeNs, ctimeNs].join(':');
}

/** A seal that is missing or cannot be read costs a check, and no more. */
export function readSeal(directory: string): Seal | undefined {
  try {
    const { commit, file } = JSON.parse(readFileSync(join(directory, SEAL_FILE), 'utf8')) as Seal;
    return Number.isInteger(commit) ? { commit, file } : undefined;
  } catch {
    return undefined;
  }
}

export function isSealed(directory: string): boolean {
  return readSeal(directory)?.file === identify(directory);
}

/** The caller holds the lock and has closed the database. */
export function seal(directory: string): void {
  try {
    if (isSealed(directory)) return;
    const snapshot = new Snapshot(directory);
    snapshot.close();
    // Set back, so that even a write in this same step of the clock changes the time.
    const earlier = new Date(Date.now() - CLOCK_STEP_MS);
    utimesSync(join(directory, DATA_FILE), earlier, earlier);
    const sealed: Seal = { commit: snapshot.header.commit, file: identify(directory) };
    writeFileSync(join(directory, SEAL_FILE), `${JSON.stringify(sealed)}\n`, { mode: 0o600 });
  } catch {
    // As on a full disk. Every commit is synced already, and the next start checks the file.
  }
}
