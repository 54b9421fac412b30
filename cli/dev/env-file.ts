import { isUtf8 } from 'node:buffer';
import { existsSync, readFileSync } from 'node:fs';
import { A2AConfigError, messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { WITHHELD_VARIABLES } from './options.js';

export const ENV_FILE = '.env';

const inherited = { ...process.env };

const SPACE = String.raw`[^\S\n]*`;
const NAME = String.raw`(?:export[ \t]+)?(?<name>[\w.-]+)`;
/** One in quotes may have several lines. Curly quotes, which pasting leaves, begin none. */
const VALUE = [
  String.raw`"(?<escaped>(?:\\"|[^"])*)"`,
  "'(?<single>[^']*)'",
  '`(?<ticked>[^`]*)`',
  '(?<bare>[^\\s#"\'`“”‘’][^\\n#]*)?',
].join('|');
const LINE = new RegExp(
  `${SPACE}(?:${NAME}${SPACE}=${SPACE}(?:${VALUE})${SPACE})?(?:#[^\n]*)?\n`,
  'gy',
);

/** Node 20's `parseEnv` silently loses the variable after an indented comment or a line of spaces. */
export function variablesIn(written: string): Record<string, string> {
  const text = `${written.replace(/\r\n?/g, '\n')}\n`;
  const variables: Record<string, string> = {};
  let read = '';
  for (const { 0: line, groups = {} } of text.matchAll(LINE)) {
    const { name, escaped, single, ticked, bare = '' } = groups;
    const unescaped = escaped?.replaceAll('\\n', '\n').replaceAll('\\"', '"');
    if (name) variables[name] = unescaped ?? single ?? ticked ?? bare.trim();
    read += line;
  }
  if (read === text) return variables;
  // It quotes nothing, since the line may hold a secret.
  throw new A2AConfigError(
    `${ENV_FILE}:${read.split('\n').length}: expected NAME=value, NAME="value" or a # comment`,
  );
}

function textInFile(): string {
  if (!existsSync(ENV_FILE)) return '';
  try {
    const bytes = readFileSync(ENV_FILE);
    if (!isUtf8(bytes) || bytes.includes(0)) throw new Error('it is not UTF-8; save it as UTF-8');
    return new TextDecoder().decode(bytes);
  } catch (error) {
    // Python's virtual environments go by the same name.
    if (propertyOf(error, 'code') === 'EISDIR') return '';
    throw new A2AConfigError(`${ENV_FILE} cannot be read: ${messageOf(error)}`);
  }
}

/** Makes the environment what the file now says. As with `node --env-file`, the shell's own wins. */
export function readEnvFile(): void {
  const wanted = { ...variablesIn(textInFile()), ...inherited };
  for (const name of Object.keys(process.env)) if (!(name in wanted)) delete process.env[name];
  Object.assign(process.env, wanted);
  for (const name of WITHHELD_VARIABLES) delete process.env[name];
}
