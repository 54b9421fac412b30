/** What one of the four calls returns. It knows whether anybody has asked for its outcome. */
class NoticedPromise<T> extends Promise<T> {
  onAwaited?: () => void;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.onAwaited?.();
    return super.then(onValue, onError);
  }
}

/** A step or a wait that `run` has asked for. */
export class Pending {
  readonly id: string;
  readonly name: string;
  readonly promise: Promise<unknown>;
  isAwaited = false;
  resolve!: (value: unknown) => void;
  reject!: (error: unknown) => void;

  constructor(id: string, name: string, onAwaited: () => void) {
    this.id = id;
    this.name = name;
    const promise = new NoticedPromise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    // An error that nobody awaits fails the task, and must not end the process.
    promise.catch(() => {});
    promise.onAwaited = () => {
      this.isAwaited = true;
      onAwaited();
    };
    this.promise = promise;
  }
}
