import { dirname, resolve } from 'node:path';
import { type FSWatcher, watch } from 'chokidar';
import { CODE_FILE, type Sources } from './sources.js';

/** Not the agent's own, but they decide what its imports mean. */
const PROJECT_FILES = ['package.json', 'tsconfig.json'];

export interface WatchListener {
  changed(path: string): void;
  /** A file has appeared that is no source yet, but may be the one that an import lacks. */
  added(path: string): void;
  failed(error: unknown): void;
}

/** Watches folders and not files, since an editor may save by putting a new file in the old one's place. */
export class Watcher {
  readonly #listener: WatchListener;
  #files = new Set<string>();
  #folders = '';
  #watcher?: FSWatcher;

  constructor(listener: WatchListener) {
    this.#listener = listener;
  }

  /** Resolves once a change to any of these would be noticed. */
  async follow(sources: Sources, ...more: string[]): Promise<void> {
    const others = [...PROJECT_FILES, ...more].map((file) => resolve(file));
    const files = new Set([...sources.files, ...others]);
    const folders = [...new Set([...Array.from(files, dirname), ...sources.folders])].sort();
    // Code is watched wherever it is in them. Any other file is only if it was a source at the start.
    const scope = JSON.stringify([folders, [...files].filter((file) => !CODE_FILE.test(file))]);
    this.#files = files;
    if (scope === this.#folders) return;
    this.#folders = scope;

    const watcher = watch(folders, {
      depth: 0,
      ignoreInitial: true,
      ignorePermissionErrors: true,
      ignored: (path, stats) => !!stats?.isFile() && !files.has(path) && !CODE_FILE.test(path),
    });
    watcher.on('error', (error) => this.#listener.failed(error));
    watcher.on('all', (event, path) => {
      if (this.#files.has(path)) this.#listener.changed(path);
      else if (event === 'add' || event === 'addDir') this.#listener.added(path);
    });
    await new Promise<void>((ready) => watcher.once('ready', ready));
    await this.#watcher?.close();
    this.#watcher = watcher;
  }
}
