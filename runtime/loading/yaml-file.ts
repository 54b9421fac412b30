import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import {
  type Document,
  type ErrorCode,
  LineCounter,
  parseDocument,
  type SchemaOptions,
  type YAMLError,
} from 'yaml';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { type Flaw, pastingFlaw } from './pasting.js';

export interface YamlFile {
  text: string;
  document: Document;
  lines: LineCounter;
  /** Why it cannot be read, in words that quote nothing: a line may hold a secret. */
  flaw?: Flaw;
}

const STRING_OR_COMMENT = /"(?:\\.|[^"\\])*"|\/\/.*|\/\*[^]*?\*\//g;

/** Where the parser's own words are for those who know YAML's grammar. */
const PLAINER: Partial<Record<ErrorCode, string>> = {
  MULTILINE_IMPLICIT_KEY:
    'expected "key: value"; check the colon, the space after it and the indentation',
  BLOCK_AS_IMPLICIT_KEY:
    'a value has ": " in it, or the next line is indented too far; put such a value in quotes',
  MULTIPLE_DOCS: 'a second document starts here; a file holds one',
};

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

function flawOf({ code, message, pos: [offset] }: YAMLError, yaml: string): Flaw {
  const isTabbed = /^ *\t/.test(yaml.slice(yaml.lastIndexOf('\n', offset) + 1));
  if (isTabbed && !/^\s*[[{]/.test(yaml)) {
    return { offset, problem: 'Tabs are not allowed as indentation; use spaces' };
  }
  return { offset, problem: PLAINER[code] ?? message };
}

/** Reads a file that a person wrote: YAML or, if its name says so, JSON with comments. */
export function readYamlFile(file: string, schema: SchemaOptions): YamlFile {
  const text = textOf(file);
  const lines = new LineCounter();
  const yaml = /\.jsonc?$/i.test(file) ? withoutComments(text) : text;
  const document = parseDocument(yaml, { ...schema, prettyErrors: false, lineCounter: lines });
  const [error] = document.errors;
  const flaw = pastingFlaw(yaml, document) ?? (error && flawOf(error, yaml));
  return { text, document, lines, flaw };
}
