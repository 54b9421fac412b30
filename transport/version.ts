import type { Context } from 'koa';
import { quote } from '../machines/errors.js';
import { ProtocolError } from '../machines/protocol-error.js';

export const PROTOCOL_VERSION = '1.0';

/** The specification reads a missing version as 0.3, and ignores a patch number. */
export function checkVersion(ctx: Context): void {
  const asked = ctx.get('A2A-Version') || String(ctx.query['A2A-Version'] ?? '');
  if (/^1\.0(\.\d+)?$/.test(asked)) return;
  const what = asked
    ? `A2A-Version ${quote(asked)}`
    : 'a request without A2A-Version means 0.3, which';
  throw new ProtocolError(
    'VERSION_NOT_SUPPORTED',
    `${what} is not supported; send the header A2A-Version: ${PROTOCOL_VERSION}`,
  );
}
