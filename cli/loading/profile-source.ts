import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import {
  type Document,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  LineCounter,
  parseDocument,
  visit,
} from 'yaml';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { snakeCase } from '../../runtime/json.js';
import type { Path } from '../../runtime/agents/profile/schema/fields.js';

/** Under these keys `8080`, `1.10` and `true` are text, exactly as they were typed. */
const TEXT_KEYS = new Set<unknown>(['args', 'env', 'headers', 'version', 'username', 'examples']);

/** The nodes from the document down to a profile's name, which may be any word. */
const ABOVE_SETTINGS = 5;

const STRING_OR_COMMENT = /"(?:\\.|[^"\\])*"|\/\/.*|\/\*[^]*?\*\//g;

/** JSON is YAML, but for its comments. They become spaces, so that every line stays where it is. */
function withoutComments(json: string): string {
  return json.replace(STRING_OR_COMMENT, (found) =>
    found.startsWith('"') ? found : found.replace(/./g, ' '),
  );
}

function textOf(file: string): string {
  const bytes = readFileSync(file);
  // UTF-16 without a byte-order mark passes for UTF-8, with a NUL after each letter.
  if (!isUtf8(bytes) || bytes.includes(0)) {
    throw new A2AConfigError(`${file} is not UTF-8; save it as UTF-8`);
  }
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, '\n');
}

/** The text of a profile file, which can say on what line a value is. */
export class ProfileSource {
  readonly value: unknown;
  readonly #file: string;
  readonly #lines = new LineCounter();
  readonly #document: Document;

  constructor(file: string) {
    this.#file = file;
    const text = textOf(file);
    // No error quotes a line, which could hold a secret that was put there by mistake.
    const options = { prettyErrors: false, lineCounter: this.#lines, merge: true };
    this.#document = parseDocument(/\.jsonc?$/i.test(file) ? withoutComments(text) : text, options);
    const [error] = this.#document.errors;
    if (error) throw this.#errorAt(error.pos[0], error.message);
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
