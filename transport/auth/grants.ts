import { inspect } from 'node:util';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Identity } from '../../runtime/operations/caller.js';
import { checkRole } from '../../runtime/operations/roles.js';

/** What an operator gives to a caller beside a name. */
export interface Grants {
  roles?: string[];
  /** The most model tokens that their tasks may use in a day. */
  tokensPerDay?: number;
}

export function grantsOf(
  given: Partial<Record<keyof Grants, unknown>>,
): Grants & Pick<Identity, 'roles'> {
  const { roles = [], tokensPerDay } = given;
  if (!Array.isArray(roles)) {
    throw new A2AConfigError(`roles must be a list, such as ['admin'], not ${inspect(roles)}`);
  }
  const names = [...new Set(roles.map((role) => checkRole('each of roles', role)))];
  if (tokensPerDay === undefined) return { roles: names };
  if (typeof tokensPerDay === 'number' && Number.isSafeInteger(tokensPerDay) && tokensPerDay >= 0) {
    return { roles: names, tokensPerDay };
  }
  throw new A2AConfigError(
    `tokensPerDay must be a whole number from 0 up, not ${inspect(tokensPerDay)}`,
  );
}
