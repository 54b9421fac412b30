import { readdirSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { CODE_FILE, type Sources } from './sources.js';

/** Not the agent's own, but they decide what its imports mean. */
const PROJECT_FILES = ['package.json', 'tsconfig.json'];

const LOOK_MS = 100;

/** It differs after any save. What is missing, unreadable or no file has none. */
function markOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : '';
  } catch {
    return '';
  }
}

/** What an import could lead to in this folder. */
function importablesIn(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true })
      .filter((entry) => !entry.name.startsWith('.'))
      .filter((entry) => entry.isDirectory() || CODE_FILE.test(entry.name))
      .map(({ name }) => join(folder, name));
  } catch {
    return [];
  }
}

export interface WatchListener {
  changed(path: string): void;
  /** While it is, a new file counts too, since it may be the one that an import lacks. */
  isBroken(): boolean;
}

/**
 * Looks at each path in turn. An agent has few files, and unlike a system's notices that works the same
 * everywhere: after a save by rename, in a folder that git has replaced, and on a mounted disk.
 */
export class Watcher {
  readonly #listener: WatchListener;
  #marks = new Map<string, string>();
  #folders = new Set<string>();
  #neighbours = new Set<string>();
  #hasFlaw = false;
  #unreported?: string;

  constructor(listener: WatchListener) {
    this.#listener = listener;
    setInterval(() => this.#look(), LOOK_MS).unref();
  }

  /** A file that was followed before keeps its mark, so a save just now is not lost. */
  follow(sources: Sources, ...more: string[]): void {
    const files = [...sources.files, ...PROJECT_FILES, ...more].map((file) => resolve(file));
    this.#marks = new Map(files.map((file) => [file, this.#marks.get(file) ?? markOf(file)]));
    this.#folders = new Set([...files.map(dirname), ...sources.folders]);
    this.#neighbours = new Set([...this.#folders].flatMap(importablesIn));
    this.#hasFlaw = sources.flaw !== undefined;
  }

  /** Reports once a look finds nothing more, since one command can save several files. */
  #look(): void {
    // With a flaw too, or a file that came in time for the load would be served and never followed.
    const mayLack = this.#hasFlaw || this.#listener.isBroken();
    const [latest] = [...this.#saved(), ...(mayLack ? this.#added() : [])];
    const earlier = this.#unreported;
    this.#unreported = latest;
    if (earlier && !latest) this.#listener.changed(earlier);
  }

  *#saved(): Generator<string> {
    for (const [file, mark] of this.#marks) {
      const now = markOf(file);
      this.#marks.set(file, now);
      if (now !== mark) yield file;
    }
  }

  *#added(): Generator<string> {
    for (const path of [...this.#folders].flatMap(importablesIn)) {
      if (!this.#neighbours.has(path)) yield path;
      this.#neighbours.add(path);
    }
  }
}
