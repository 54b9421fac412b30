import { isUtf8 } from 'node:buffer';
import { existsSync, readFileSync } from 'node:fs';
import { parseEnv } from 'node:util';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { WITHHELD_VARIABLES } from './options.js';

export const ENV_FILE = '.env';

const inherited = { ...process.env };

function variablesInFile(): NodeJS.Dict<string> {
  if (!existsSync(ENV_FILE)) return {};
  try {
    const bytes = readFileSync(ENV_FILE);
    if (!isUtf8(bytes) || bytes.includes(0)) throw new Error('it is not UTF-8; save it as UTF-8');
    return parseEnv(new TextDecoder().decode(bytes));
  } catch (error) {
    // Python's virtual environments go by the same name.
    if (error instanceof Error && 'code' in error && error.code === 'EISDIR') return {};
    throw new A2AConfigError(`${ENV_FILE} cannot be read: ${messageOf(error)}`);
  }
}

/** Makes the environment what the file now says. As with `node --env-file`, the shell's own wins. */
export function readEnvFile(): void {
  const wanted = { ...variablesInFile(), ...inherited };
  for (const name of Object.keys(process.env)) if (!(name in wanted)) delete process.env[name];
  Object.assign(process.env, wanted);
  for (const name of WITHHELD_VARIABLES) delete process.env[name];
}
