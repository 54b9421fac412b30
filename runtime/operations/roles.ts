import { inspect } from 'node:util';
import { A2AConfigError } from '../../machines/protocol/errors.js';

const MAX_ROLE_LENGTH = 200;

/** Identity providers name groups freely, as `Finance Approvers` or `/org/finance`. */
export function isRole(name: unknown): name is string {
  if (typeof name !== 'string' || name.length > MAX_ROLE_LENGTH) return false;
  return /^[^\p{Cc}\p{Cs}]+$/u.test(name) && name === name.trim();
}

export function checkRole(what: string, name: unknown): string {
  if (isRole(name)) return name;
  throw new A2AConfigError(
    `${what} must be the name of a role: one line of 1 to ${MAX_ROLE_LENGTH} characters, with ` +
      `no space at either end, not ${inspect(name, { maxStringLength: 60 })}`,
  );
}
