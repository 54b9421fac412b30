/** How work that goes through a whole store meets damage. */
import { StoreDamaged } from './store.js';

/** Hears of damage. If it returns, the work goes on without the damaged part. */
export type OnDamage = (damage: StoreDamaged) => void;

export const refuse: OnDamage = (damage) => {
  throw damage;
};

/** What `read` gives, or nothing if it met damage and `onDamage` let that pass. */
export function attempt<T>(read: () => T, onDamage: OnDamage): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof StoreDamaged)) throw error;
    onDamage(error);
    return undefined;
  }
}

export function insist(holds: boolean, complaint: string): asserts holds {
  if (!holds) throw new StoreDamaged(complaint);
}

export function concerning(subject: string, { message }: StoreDamaged): StoreDamaged {
  return new StoreDamaged(`${subject}: ${message}`);
}
