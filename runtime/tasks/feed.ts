import type { Store } from '../../storage/store.js';
import { type Deferred, deferred } from '../deferred.js';

/** One reader's interest in one task. It carries no events: the reader gets those from the store. */
export class Watch {
  readonly #onClose: () => void;
  #changed = false;
  #ended?: { error?: unknown };
  #wake?: Deferred;
  #closed = false;

  constructor(onClose: () => void) {
    this.#onClose = onClose;
  }

  /**
   * Resolves once the task has had an event since the last call, or with false if the server shuts
   * down first. Rejects if the reader has gone or the task is stranded.
   */
  async changed(): Promise<boolean> {
    if (!this.#changed && !this.#ended) await (this.#wake = deferred()).promise;
    const hasChanged = this.#changed;
    this.#changed = false;
    if (!hasChanged && this.#ended?.error) throw this.#ended.error;
    return hasChanged;
  }

  notify(): void {
    this.#changed = true;
    this.#wake?.resolve();
  }

  end(error?: unknown): void {
    this.#ended ??= { error };
    this.#wake?.resolve();
  }

  close(): void {
    if (!this.#closed) this.#onClose();
    this.#closed = true;
  }
}

/** Tells readers that a task has changed in the store. A slow reader costs a flag, not a queue. */
export class Feed {
  readonly #store: Store;
  readonly #watches = new Map<string, Set<Watch>>();
  readonly #broken = new Map<string, Error>();
  /** Once it is closing, resolves when the last watch has closed. */
  #emptied?: Deferred;

  constructor(store: Store) {
    this.#store = store;
    store.news.on('changed', (taskId, isPrivate) => {
      if (isPrivate) return;
      for (const watch of this.#watches.get(taskId) ?? []) watch.notify();
    });
  }

  /** The watch keeps its task from retention until it is closed or `signal` aborts. */
  watch(taskId: string, signal: AbortSignal, onClose?: () => void): Watch {
    const watches = this.#watches.get(taskId) ?? new Set();
    const abort = (): void => {
      watch.end(signal.reason);
      watch.close();
    };
    const watch = new Watch(() => {
      signal.removeEventListener('abort', abort);
      watches.delete(watch);
      this.#store.upkeep.unpin(taskId);
      if (watches.size === 0) this.#watches.delete(taskId);
      if (this.#watches.size === 0) this.#emptied?.resolve();
      onClose?.();
    });
    this.#watches.set(taskId, watches.add(watch));
    this.#store.upkeep.pin(taskId);
    const error = this.#broken.get(taskId);
    if (error || this.#emptied) watch.end(error);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    return watch;
  }

  /** Turns away the task's readers, present and future, until it is mended. */
  break(taskId: string, error: Error): void {
    this.#broken.set(taskId, error);
    for (const watch of this.#watches.get(taskId) ?? []) watch.end(error);
  }

  mend(taskId: string): void {
    this.#broken.delete(taskId);
  }

  /** Ends every watch, and resolves once their readers have taken what was left for them. */
  async close(): Promise<void> {
    this.#emptied = deferred();
    for (const watch of [...this.#watches.values()].flatMap((watches) => [...watches])) {
      watch.notify(); // news of the last commit may still be on its way
      watch.end();
    }
    if (this.#watches.size > 0) await this.#emptied.promise;
  }
}
