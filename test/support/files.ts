import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';

export const ROOT = join(import.meta.dirname, '..', '..');

/** A folder with these files in it, removed when the test ends. */
export function folder(files: Record<string, string | Uint8Array> = {}) {
  const path = mkdtempSync(join(tmpdir(), 'troupe-'));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), content);
  }
  return path;
}

export const newStateDir = () => join(folder(), 'state');

/** Each file's bytes and modification time, to show that nothing was touched. */
export function contentsOf(directory: string) {
  return readdirSync(directory).map((name) => ({
    name,
    bytes: readFileSync(join(directory, name), 'latin1'),
    modified: statSync(join(directory, name)).mtimeMs,
  }));
}

/** Changes bytes in place. A start would find the damage before any task could meet it. */
export function damageWhileServed(stateDir: string, from: string, to: string) {
  const data = join(stateDir, 'data.mdb');
  const damaged = readFileSync(data, 'latin1').replaceAll(from, to);
  writeFileSync(data, damaged, { encoding: 'latin1', flag: 'r+' });
}
