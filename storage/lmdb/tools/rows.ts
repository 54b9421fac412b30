import { lastSegment, mustRead, under } from '../../keyed/keyspace.js';
import { keys, scopes, type SessionRow } from '../../keyed/layout.js';
import { attempt, concerning, type OnDamage } from '../../damage.js';
import type { Snapshot } from '../data-file/snapshot.js';

/** Stands for the part of a key that differs from row to row. */
const ANY = 'ANY';

/** Finds a snapshot's rows by their keys alone, and goes round those that are damaged. */
export class Rows {
  readonly snapshot: Snapshot;
  readonly #onDamage: OnDamage;

  constructor(snapshot: Snapshot, onDamage: OnDamage) {
    this.snapshot = snapshot;
    this.#onDamage = onDamage;
  }

  about<T>(subject: string, work: () => T): T | undefined {
    return attempt(work, (damage) => this.#onDamage(concerning(subject, damage)));
  }

  keysUnder(prefix: string): Iterable<string> {
    return this.snapshot.keys(under(prefix), this.#onDamage);
  }

  /** Those of every row of one kind. */
  *names(keyOf: (name: string) => string): Iterable<string> {
    const pattern = keyOf(ANY);
    // The last, since a caller's id comes earlier in a key and may hold the same letters.
    const at = pattern.lastIndexOf(ANY);
    const [before, after] = [pattern.slice(0, at), pattern.slice(at + ANY.length)];
    for (const key of this.keysUnder(before)) {
      const name = key.slice(before.length, key.length - after.length);
      if (key.endsWith(after) && name === lastSegment(name)) yield name;
    }
  }

  *sessions(): Iterable<[name: string, row: SessionRow]> {
    const keyOf = (name: string) => keys.summary(scopes.session(name));
    for (const name of this.names(keyOf)) {
      const summary = this.about(`session ${name}`, () => mustRead(this.snapshot, keyOf(name)));
      if (summary?.session) yield [name, summary.session];
    }
  }
}
