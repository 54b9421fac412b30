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
  const url = (file === undefined ? process.env[variable ?? VARIABLE] : fromFile(file))?.trim();
  if (url || (variable ?? file) === undefined) return url || undefined;
  throw new A2AConfigError(`${variable ?? file} holds no database URL`);
}
