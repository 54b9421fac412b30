import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { LineCounter, parseDocument } from 'yaml';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import { checkKeys } from '../../runtime/option-kinds.js';
import type { CallerCredential } from '../../transport/auth/shared-secret.js';

function callerOf(entry: unknown, folder: string): CallerCredential {
  if (!isObject(entry)) throw new Error('expected a principal and its secret_env or secret_file');
  checkKeys('key', entry, ['principal', 'secret_env', 'secret_file']);
  const { principal, secret_env: secretEnv, secret_file: secretFile } = entry;
  if (typeof principal !== 'string' || principal === '') throw new Error('principal is missing');
  if (typeof secretEnv === 'string' && secretFile === undefined) return { principal, secretEnv };
  if (typeof secretFile === 'string' && secretEnv === undefined) {
    return { principal, secretFile: resolve(folder, secretFile) };
  }
  throw new Error('give exactly one of secret_env and secret_file');
}

function entriesOf(path: string): unknown[] {
  const lineCounter = new LineCounter();
  // Every scalar is text, so a principal may be called 007. No error quotes a line, which
  // could hold a secret that was put there by mistake.
  const options = { schema: 'failsafe', prettyErrors: false, lineCounter } as const;
  const document = parseDocument(new TextDecoder().decode(readFileSync(path)), options);
  const [error] = document.errors;
  if (error) throw new Error(`line ${lineCounter.linePos(error.pos[0]).line}: ${error.message}`);
  const entries: unknown = document.toJS();
  if (Array.isArray(entries) && entries.length > 0) return entries;
  throw new Error('expected a list of callers, in UTF-8');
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
