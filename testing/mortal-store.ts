import { EventEmitter } from 'node:events';
import type { Commit } from '../storage/records.js';
import type { Store, Tasks } from '../storage/store.js';

/** A crash falls just before a commit reaches the disk, or just after. */
export type Side = 'before' | 'after';

export interface Mortality {
  readonly death: AbortSignal;
  /** Asked at each commit whether the server is to die there. */
  crashAt(commit: Commit): Side | undefined;
  die(): void;
  /** Told of each call that is under way. */
  began(call: Promise<unknown>): void;
}

const forEver = (): Promise<never> => new Promise(() => {});

/**
 * A store as one server has it. Once that is dead it can write nothing and hears no answer, which is
 * all that a killed process is to its disk.
 */
export function mortalStore(store: Store, mortality: Mortality): Store {
  const { death } = mortality;

  function whileAlive(call: () => unknown): unknown {
    if (death.aborted) return forEver();
    const answer = call();
    if (!(answer instanceof Promise)) return answer;
    mortality.began(answer);
    return answer.finally(() => (death.aborted ? forEver() : undefined));
  }

  const commit: Tasks['commit'] = async (change, bounds) => {
    const side = mortality.crashAt(change);
    const refusal = side === 'before' ? undefined : await store.tasks.commit(change, bounds);
    if (side) mortality.die();
    return refusal;
  };

  const mortal = <T extends object>(contract: T): T =>
    new Proxy(contract, {
      get(_, name) {
        const member: unknown = Reflect.get(contract, name);
        if (typeof member === 'function') {
          return (...args: unknown[]) => whileAlive(() => member.apply(contract, args));
        }
        return member instanceof Object && !(member instanceof EventEmitter)
          ? mortal(member)
          : member;
      },
    });

  death.addEventListener('abort', () => store.news.removeAllListeners());
  return mortal({ ...store, tasks: { ...store.tasks, commit } });
}
