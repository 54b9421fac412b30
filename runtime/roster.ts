/**
 * A map for large things that come and go quickly. Each time a long-lived `Map` is rebuilt, V8 leaves
 * its former table, entries and all, in the old generation. That would carry nearly every task
 * there too, and double the time spent collecting, so an entry is only a box that `delete` empties.
 */
export class Roster<Value> {
  readonly #boxes = new Map<string, { value?: Value }>();

  get size(): number {
    return this.#boxes.size;
  }

  get(key: string): Value | undefined {
    return this.#boxes.get(key)?.value;
  }

  /** The value under this key, which `make` gives if there is none yet. */
  ensure(key: string, make: () => Value): Value {
    let value = this.get(key);
    if (value === undefined) this.#boxes.set(key, { value: (value = make()) });
    return value;
  }

  delete(key: string): void {
    const box = this.#boxes.get(key);
    if (box) box.value = undefined;
    this.#boxes.delete(key);
  }

  values(): Value[] {
    return Array.from(this.#boxes.values()).flatMap(({ value }) => (value ? [value] : []));
  }
}
