import { randomUUID } from 'node:crypto';

const PIECE_LENGTH = 16 * 1024;

/** Stands for a long string while the rest is written. It is never sent, so no data can hold it. */
const PLACE = randomUUID();

/** Printable ASCII, without the quote and the backslash. */
const NEEDS_NO_ESCAPE = /^[ !#-[\]-~]*$/;

type Replacer = (key: string, item: unknown) => unknown;
type Stringify = (value: unknown, replacer?: Replacer) => string | undefined;

const isLong = (item: unknown): item is string =>
  typeof item === 'string' && item.length > PIECE_LENGTH;

function holdsLongString(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return isLong(value);
  return Object.values(value).some(holdsLongString);
}

/** Never between the halves of a surrogate pair, since neither could be encoded alone. */
function* cut(text: string): Generator<string> {
  for (let at = 0, end = 0; at < text.length; at = end) {
    end = at + PIECE_LENGTH;
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    yield text.slice(at, end);
  }
}

/**
 * What `stringify` gives for a value, without a copy of its long strings. A message may hold a file
 * of many megabytes, and each copy of that stays in memory until the next full collection.
 */
export class JsonText {
  /** The text before, between and after the long strings. */
  readonly #around: string[];
  readonly #long: string[] = [];

  constructor(value: unknown, stringify: Stringify = JSON.stringify) {
    const setAside: Replacer = (_, item) => {
      if (!isLong(item)) return item;
      this.#long.push(item);
      return PLACE;
    };
    // A replacer makes `stringify` several times slower.
    const outline = stringify(value, holdsLongString(value) ? setAside : undefined) ?? '';
    this.#around = outline.split(PLACE);
  }

  /** Short pieces that make the text when joined. */
  *pieces(): Generator<string> {
    for (const [index, around] of this.#around.entries()) {
      yield* cut(around);
      for (const piece of cut(this.#long[index] ?? '')) {
        yield NEEDS_NO_ESCAPE.test(piece) ? piece : JSON.stringify(piece).slice(1, -1);
      }
    }
  }

  /** In UTF-8. */
  bytes(): number {
    let bytes = 0;
    for (const piece of this.pieces()) bytes += Buffer.byteLength(piece);
    return bytes;
  }

  toString(): string {
    let text = '';
    // Unlike `join`, this copies nothing until the text is read.
    for (const piece of this.pieces()) text += piece;
    return text;
  }
}
