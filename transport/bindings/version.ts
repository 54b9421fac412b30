import type { Context } from 'koa';
import { quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';

export const PROTOCOL_VERSION = '1.0';
export const LEGACY_VERSION = '0.3';

export type Version = typeof PROTOCOL_VERSION | typeof LEGACY_VERSION;

export function askedVersion(ctx: Context): string {
  return ctx.get('A2A-Version') || String(ctx.query['A2A-Version'] ?? '');
}

/** The specification reads a missing version as 0.3, and ignores a patch number. */
export function versionOf(asked: string): string {
  return asked.replace(/^(\d+\.\d+)\.\d+$/, '$1') || LEGACY_VERSION;
}

/**
 * `what` is the method or binding that was asked for, and `needed` the version that has it.
 * With `lenient`, that is enough when a gateway has dropped the header.
 */
export function checkVersion(
  asked: string,
  needed: Version,
  what: string,
  lenient?: boolean,
): void {
  if (versionOf(asked) === needed || (lenient && !asked)) return;
  const given = asked ? `A2A-Version is ${quote(asked)}` : 'no A2A-Version means 0.3';
  const otherwise = !asked && lenient === false ? ', or serve with --lenient' : '';
  throw new ProtocolError(
    'VERSION_NOT_SUPPORTED',
    `${given}, which is not supported for ${what}; send the header A2A-Version: ${needed}${otherwise}`,
  );
}
