import { type Deferred, deferred } from '../deferred.js';

/** One reader's interest in one task. It carries no events: the reader gets those from the store. */
export class Watch {
  readonly #onClose: () => void;
  #changed = false;
  #ended?: { error: unknown };
  #wake?: Deferred;
  #closed = false;

  constructor(onClose: () => void) {
    this.#onClose = onClose;
  }

  /** Resolves once the task has had a commit since the last call. Rejects when none will come. */
  async changed(): Promise<void> {
    if (!this.#changed && !this.#ended) await (this.#wake = deferred()).promise;
    if (!this.#changed) throw this.#ended?.error;
    this.#changed = false;
  }

  notify(): void {
    this.#changed = true;
    this.#wake?.resolve();
  }

  end(error: unknown): void {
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
  readonly #watches = new Map<string, Set<Watch>>();
  readonly #broken = new Map<string, Error>();
  #closing?: { error: Error; empty: Deferred };

  /** The watch lasts until it is closed or `signal` aborts; then `onClose` is called. */
  watch(taskId: string, signal: AbortSignal, onClose?: () => void): Watch {
    const watches = this.#watches.get(taskId) ?? new Set();
    const abort = (): void => {
      watch.end(signal.reason);
      watch.close();
    };
    const watch = new Watch(() => {
      signal.removeEventListener('abort', abort);
      watches.delete(watch);
      if (watches.size === 0) this.#watches.delete(taskId);
      if (this.#watches.size === 0) this.#closing?.empty.resolve();
      onClose?.();
    });
    this.#watches.set(taskId, watches.add(watch));
    const error = this.#broken.get(taskId) ?? this.#closing?.error;
    if (error) watch.end(error);
    if (signal.aborted) abort();
    else signal.addEventListener('abort', abort);
    return watch;
  }

  isWatched(taskId: string): boolean {
    return this.#watches.has(taskId);
  }

  notify(taskId: string): void {
    this.#broken.delete(taskId);
    for (const watch of this.#watches.get(taskId) ?? []) watch.notify();
  }

  /** Turns away the task's readers, present and future, until its next commit. */
  break(taskId: string, error: Error): void {
    this.#broken.set(taskId, error);
    for (const watch of this.#watches.get(taskId) ?? []) watch.end(error);
  }

  /** Why the task's readers are turned away, if they are. */
  breakage(taskId: string): Error | undefined {
    return this.#broken.get(taskId);
  }

  /** Ends every watch, and resolves once their readers have taken what was left for them. */
  async close(error: Error): Promise<void> {
    this.#closing = { error, empty: deferred() };
    for (const watches of this.#watches.values()) for (const watch of watches) watch.end(error);
    if (this.#watches.size > 0) await this.#closing.empty.promise;
  }
}
