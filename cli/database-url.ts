import { readFileSync } from 'node:fs';
import { A2AConfigError, messageOf } from '../machines/protocol/errors.js';
import { type OptionTable, text, type Values } from '../runtime/option-kinds.js';
import { UsageError } from './exit.js';

const VARIABLE = 'TROUPE_DATABASE_URL';

/** The URL itself has no flag, since anyone on the machine can read a command's arguments. */
export const DATABASE_URL_OPTIONS = {
  databaseUrlEnv: {
    flag: 'database-url-env',
    kind: text('VARIABLE'),
    describe: `Keep tasks and sessions in the PostgreSQL whose URL is in this variable; by default ${VARIABLE}`,
  },
  databaseUrlFile: {
    flag: 'database-url-file',
    kind: text('FILE'),
    describe: 'The same, with the URL in this file',
  },
} satisfies OptionTable;

function fromFile(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new A2AConfigError(`--database-url-file cannot be read: ${messageOf(error)}`);
  }
}

/** As it is copied from a shell or a `.env` file. */
const SETTING = /^(?:export\s+)?(?:\w+\s*=\s*)?(["'`]?)(.*)\1$/s;

/** Its messages quote nothing, since any line may hold a password. */
function urlIn(source: string, written: string): string | undefined {
  if (written.includes('\0')) throw new A2AConfigError(`${source} must be saved as UTF-8`);
  const lines = written
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => !/^($|#|```)/.test(line));
  if (lines.length > 1) {
    throw new A2AConfigError(
      `${source} has ${lines.length} lines; it must hold the database URL alone, on one line`,
    );
  }
  return SETTING.exec(lines[0] ?? '')?.[2];
}

/** Nothing, if no flag is given and the variable is not set. */
export function databaseUrlFrom(flags: Values<typeof DATABASE_URL_OPTIONS>): string | undefined {
  const { databaseUrlEnv: variable, databaseUrlFile: file } = flags;
  if (variable !== undefined && file !== undefined) {
    throw new UsageError('give --database-url-env or --database-url-file, not both');
  }
  if ([variable, file].some((given) => given?.includes('://'))) {
    throw new UsageError(
      `put the database's URL in ${VARIABLE}, or name a variable or a file that has it`,
    );
  }
  const source = file ?? variable ?? VARIABLE;
  const url = urlIn(source, file === undefined ? (process.env[source] ?? '') : fromFile(file));
  if (url || (variable ?? file) === undefined) return url || undefined;
  throw new A2AConfigError(`${source} holds no database URL`);
}
