import { inspect } from 'node:util';
import { A2AConfigError, quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Kind } from '../option-kinds.js';
import type { Identity } from './caller.js';

const MAX_ROLE_LENGTH = 200;

/** Identity providers name groups freely, as `Finance Approvers` or `/org/finance`. */
export function isRole(name: unknown): name is string {
  if (typeof name !== 'string' || name.length > MAX_ROLE_LENGTH) return false;
  return /^[^\p{Cc}\p{Cs}]+$/u.test(name) && name === name.trim();
}

export const roleName: Kind<string> = {
  expects: `the name of a role: one line of up to ${MAX_ROLE_LENGTH} characters, with no space at either end`,
  placeholder: 'ROLE',
  accepts: isRole,
  fromText: (given) => given,
};

export function checkRole(what: string, name: unknown): string {
  if (isRole(name)) return name;
  const shown = inspect(name, { maxStringLength: 60 });
  throw new A2AConfigError(`${what} must be ${roleName.expects}, not ${shown}`);
}

export const optionalRole = (what: string, name: unknown): string | undefined =>
  name === undefined ? undefined : checkRole(what, name);

/** One role, any of several, or nothing if all are welcome. */
export type RequiredRole = string | readonly string[] | undefined;

export function holds({ roles }: { roles: readonly string[] }, required: RequiredRole): boolean {
  return required === undefined || [required].flat().some((role) => roles.includes(role));
}

/** `what` begins the sentence "… needs the role". */
export function demandRole(caller: Identity, required: RequiredRole, what: string): void {
  if (required === undefined || holds(caller, required)) return;
  const names = [required].flat().map((role) => quote(role));
  const message = `${what} needs the role ${names.join(' or ')}, which ${caller.principal} does not have`;
  throw new ProtocolError('ROLE_REQUIRED', message);
}

/** For the task's own principal, whatever roles they hold, and for an operator in their name. */
export function notYoursToAnswer(taskId: string, role: string): ProtocolError {
  const message = `task ${taskId} asks someone else who has the role ${quote(role)}; you can wait for that, or cancel it`;
  return new ProtocolError('ROLE_REQUIRED', message, { taskId });
}
