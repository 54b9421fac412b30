import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../../../machines/protocol/a2a.js';
import { propertyOf } from '../../../machines/protocol/errors.js';
import { isObject } from '../../json.js';

/** A history only grows, so a message that the graph drops is struck out by a later entry. */
type Removal = { removed: number[] };

/** Stands for the message at this place in the history. */
type Pointer = { troupeHistory: number };

const isRemoval = (entry: Json): entry is Removal => isObject(entry) && 'removed' in entry;
const isPointer = (value: unknown): value is Pointer => isObject(value) && 'troupeHistory' in value;
const idOf = (message: unknown): unknown => propertyOf(propertyOf(message, 'kwargs'), 'id');

/** A session's history, read as a graph's `messages`, each in LangChain's own serialised form. */
export class Conversation {
  readonly #history: Json[];
  /** The messages that still count, by their place in the history. */
  readonly #current = new Map<number, Json>();

  constructor(history: Json[]) {
    this.#history = history;
    for (const [place, entry] of history.entries()) {
      if (!isRemoval(entry)) this.#current.set(place, entry);
      else for (const removed of entry.removed) this.#current.delete(removed);
    }
  }

  get messages(): Json[] {
    return [...this.#current.values()];
  }

  /**
   * The entries that turn these messages into `after`. They touch nothing that another task has
   * added since, so they can follow its entries.
   */
  changesTo(after: Json[]): Json[] {
    const removed: number[] = [];
    let kept = 0;
    for (const [place, message] of this.#current) {
      if (isDeepStrictEqual(message, after[kept])) kept++;
      else removed.push(place);
    }
    return [...(removed.length > 0 ? [{ removed }] : []), ...after.slice(kept)];
  }

  /** Points at the history wherever `value` repeats it, as each of a graph's checkpoints does. */
  shorten(value: unknown): string {
    const places = new Map([...this.#current].map(([place, message]) => [idOf(message), place]));
    return JSON.stringify(value, (_, item: unknown) => {
      const place = places.get(idOf(item) ?? null);
      const repeats = place !== undefined && isDeepStrictEqual(item, this.#history[place]);
      return repeats ? ({ troupeHistory: place } satisfies Pointer) : item;
    });
  }

  restore(shortened: string): Json {
    return JSON.parse(shortened, (_, item: unknown) =>
      isPointer(item) ? this.#history[item.troupeHistory] : item,
    ) as Json;
  }
}
