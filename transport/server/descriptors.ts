import { existsSync, readdirSync, readFileSync } from 'node:fs';

/** At most this many are kept, and at most a quarter of those that are free. */
const KEPT = 256;

/**
 * How many connections may be open, so that callers cannot take the process's last file descriptors.
 * It needs some to call out and to load code, and Node never tries a failed import again.
 */
export function roomForConnections(): number {
  if (!existsSync('/proc/self/limits')) return Infinity;
  const [, limit] = /^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8')) ?? [];
  const free = Number(limit ?? Infinity) - readdirSync('/proc/self/fd').length;
  return free - Math.min(KEPT, Math.ceil(free / 4));
}
