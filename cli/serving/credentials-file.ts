import { dirname, resolve } from 'node:path';
import { inspect } from 'node:util';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import { checkRole } from '../../runtime/operations/roles.js';
import { checkKeys } from '../../runtime/option-kinds.js';
import type { CallerCredential } from '../../transport/auth/shared-secret.js';
import { readYamlFile } from '../../runtime/loading/yaml-file.js';

/** One role may be written without the brackets of a list. */
function rolesOf(roles: unknown): string[] {
  if (typeof roles === 'string' && roles.includes(',')) {
    throw new Error(`roles must be a list: write [${roles}]`);
  }
  const names: unknown[] = roles === undefined || roles === '' ? [] : [roles].flat();
  return names.map((name) => checkRole('each of roles', name));
}

function budgetOf(tokens: unknown): number | undefined {
  if (tokens === undefined) return undefined;
  if (typeof tokens === 'string' && /^(\d{1,15}|\d{1,3}([_,]\d{3}){1,4})$/.test(tokens)) {
    return Number(tokens.replace(/[_,]/g, ''));
  }
  throw new Error(`tokens_per_day must be a whole number, such as 500000, not ${inspect(tokens)}`);
}

function callerOf(entry: unknown, folder: string): CallerCredential {
  if (!isObject(entry)) throw new Error('expected a principal and its secret_env or secret_file');
  checkKeys('key', entry, ['principal', 'secret_env', 'secret_file', 'roles', 'tokens_per_day']);
  const { principal, secret_env: secretEnv, secret_file: secretFile } = entry;
  if (typeof principal !== 'string' || principal === '') throw new Error('principal is missing');
  const who = {
    principal,
    roles: rolesOf(entry.roles),
    tokensPerDay: budgetOf(entry.tokens_per_day),
  };
  if (typeof secretEnv === 'string' && secretFile === undefined) return { ...who, secretEnv };
  if (typeof secretFile === 'string' && secretFile !== '' && secretEnv === undefined) {
    return { ...who, secretFile: resolve(folder, secretFile) };
  }
  throw new Error('give exactly one of secret_env and secret_file');
}

function entriesOf(path: string): unknown[] {
  // Every scalar is text, so a principal may be called 007.
  const { document, lines, flaw } = readYamlFile(path, { schema: 'failsafe' });
  if (flaw) {
    // The line is not shown, since it could hold a secret that was put there by mistake.
    const { line, col } = lines.linePos(flaw.offset);
    throw new Error(`line ${line}, column ${col}: ${flaw.problem}`);
  }
  const entries: unknown = document.toJS();
  if (Array.isArray(entries) && entries.length > 0) return entries;
  throw new Error('expected a list of callers');
}

/** Reads a YAML or JSON list of callers. A `secret_file` is relative to this file. */
export function readCredentialsFile(path: string): CallerCredential[] {
  let where = '';
  try {
    return entriesOf(path).map((entry, index) => {
      where = `, entry ${index + 1}`;
      return callerOf(entry, dirname(path));
    });
  } catch (error) {
    throw new A2AConfigError(`credentials file ${path}${where}: ${messageOf(error)}`);
  }
}
