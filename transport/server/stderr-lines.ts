/**
 * Lines for a stderr that is no terminal. Neither a full disk nor a reader that has stopped may hold
 * up the server or its exit, as a write of Node's own that is still pending would.
 */
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { propertyOf } from '../../machines/protocol/errors.js';

/** What may wait for the reader. */
const MAX_UNREAD_BYTES = 1024 * 1024;
const RETRY_MS = 10;
const FLUSH_MS = 2000;

const unread: Buffer[] = [];
let unreadBytes = 0;

/** How many bytes were written or lost. A full pipe takes none. */
function offer(bytes: Buffer): number {
  // A pipe turns blocking whenever a child process inherits it.
  const pipe = propertyOf(process.stderr, '_handle') as { setBlocking?(on: boolean): void };
  pipe?.setBlocking?.(false);
  try {
    return writeSync(2, bytes);
  } catch (error) {
    return propertyOf(error, 'code') === 'EAGAIN' ? 0 : bytes.length;
  }
}

function writeUnread(): void {
  for (let [bytes] = unread; bytes; [bytes] = unread) {
    const taken = offer(bytes);
    unreadBytes -= taken;
    if (taken < bytes.length) {
      unread[0] = bytes.subarray(taken);
      setTimeout(writeUnread, RETRY_MS).unref();
      return;
    }
    unread.shift();
  }
}

export function hasRoom(): boolean {
  return unreadBytes < MAX_UNREAD_BYTES;
}

export function writeLine(line: string): void {
  const bytes = Buffer.from(line);
  unreadBytes += bytes.length;
  if (unread.push(bytes) === 1) writeUnread();
}

/** Gives the reader a moment to take what waits for it. */
export async function flushLines(): Promise<void> {
  for (let left = FLUSH_MS; left > 0 && unread.length > 0; left -= RETRY_MS) await sleep(RETRY_MS);
}
