import {
  type Document,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  type LineCounter,
  visit,
} from 'yaml';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { snakeCase } from '../json.js';
import type { Path } from '../agents/profile/schema/fields.js';
import { codeOf, INVISIBLE } from './pasting.js';
import { readYamlFile } from './yaml-file.js';

/** Under these keys `8080`, `1.10` and `true` are text, exactly as they were typed. */
const TEXT_KEYS = new Set<unknown>(['args', 'env', 'headers', 'version', 'username', 'examples']);

/** The nodes from the document down to a profile's name, which may be any word. */
const ABOVE_SETTINGS = 5;

const MAX_SHOWN_CHARS = 160;

/** All that follows a word such as `token`, and any word that looks like a key. */
const MAYBE_SECRET =
  /(?<=(?:key|token|secret|passw|credential|authorization)[\w-]{0,20}["']?[:=]).+|(?<=:\/\/)[^\s/]+(?=@)|(?=[\w+/=-]*\d)[\w+/=-]{20,}/gi;

/** The part of a line around a column, as it can be printed. */
function shown(line: string, column: number): string {
  const from = Math.max(0, column - MAX_SHOWN_CHARS / 2);
  return line
    .slice(0, from + MAX_SHOWN_CHARS * 2)
    .replace(MAYBE_SECRET, (secret) => secret.replace(/[\p{L}\p{N}]/gu, '*'))
    .slice(from, from + MAX_SHOWN_CHARS)
    .replace(INVISIBLE, (character) => `<${codeOf(character)}>`)
    .replaceAll('\t', '<TAB>');
}

/** The text of a profile file, which can say on what line a value is. */
export class ProfileSource {
  readonly value: unknown;
  readonly #file: string;
  readonly #lines: LineCounter;
  readonly #document: Document;

  constructor(file: string) {
    this.#file = file;
    const { text, document, lines, flaw } = readYamlFile(file, { merge: true });
    this.#document = document;
    this.#lines = lines;
    if (flaw) {
      const { line, col } = lines.linePos(flaw.offset);
      const source = shown(text.split('\n')[line - 1] ?? '', col);
      throw this.#errorAt(flaw.offset, `${flaw.problem}\n  ${line} | ${source}`);
    }
    visit(this.#document, {
      Scalar(_place, node, ancestors) {
        const key = ancestors
          .slice(ABOVE_SETTINGS)
          .findLast(
            (above) => isPair(above) && isScalar(above.key) && TEXT_KEYS.has(above.key.value),
          );
        const depth = key ? ancestors.length - ancestors.indexOf(key) : Infinity;
        if (depth <= 3 && /number|boolean/.test(typeof node.value)) node.value = node.source;
      },
    });
    try {
      this.value = this.#document.toJS();
    } catch (cause) {
      throw new A2AConfigError(`${file}: ${messageOf(cause)}`, { cause });
    }
  }

  /** An error that names the line of `path`, or of as much of it as the file has. */
  error(path: Path, message: string): A2AConfigError {
    let node: unknown = this.#document.contents;
    let offset = 0;
    for (const segment of path) {
      const spellings: unknown[] = [segment, snakeCase(String(segment))];
      const pair = isMap(node)
        ? node.items.find(({ key }) => isScalar(key) && spellings.includes(key.value))
        : undefined;
      node = pair ? pair.value : isCollection(node) && node.get(segment, true);
      const place = pair?.key ?? node;
      if (isNode(place)) offset = place.range?.[0] ?? offset;
    }
    return this.#errorAt(offset, message);
  }

  #errorAt(offset: number, message: string): A2AConfigError {
    return new A2AConfigError(
      `${this.#file}, line ${this.#lines.linePos(offset).line}: ${message}`,
    );
  }
}
