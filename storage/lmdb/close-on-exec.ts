/**
 * LMDB opens its data file without close-on-exec, so on Linux every program that an agent starts
 * would inherit it, open for writing, whatever user it runs as. (On macOS and Windows, Node passes
 * on only the descriptors that it is asked to.)
 *
 * Node cannot set that flag on a descriptor, but sets it on all that it opens, and an open takes the
 * lowest free number. So LMDB's descriptor is closed, and the file opened again under its number.
 */
import { closeSync, existsSync, openSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const O_CLOEXEC = 0o2000000;
const ATTEMPTS = 100;

/** LMDB's descriptor, or nothing where no child would inherit it. */
export function inheritedDescriptor(path: string): number | undefined {
  if (!existsSync('/proc/self/fdinfo')) return undefined;
  const file = statSync(path, { bigint: true });
  const isInherited = (fd: number): boolean => {
    const open = statSync(`/proc/self/fd/${fd}`, { bigint: true, throwIfNoEntry: false });
    if (open?.dev !== file.dev || open.ino !== file.ino) return false;
    const [, flags = ''] =
      /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${fd}`, 'utf8')) ?? [];
    return (Number.parseInt(flags, 8) & O_CLOEXEC) === 0;
  };
  return readdirSync('/proc/self/fd').map(Number).find(isInherited);
}

/** Fails if the number is taken. */
function openAs(path: string, wanted: number): boolean {
  const others: number[] = [];
  try {
    for (;;) {
      const fd = openSync(path, 'r+');
      if (fd === wanted) return true;
      others.push(fd);
      if (fd > wanted) return false;
    }
  } finally {
    for (const fd of others) closeSync(fd);
  }
}

/** If this throws, the number may be another file's: LMDB must neither write to it nor close it. */
export async function keepFromChildren(path: string, fd: number): Promise<void> {
  closeSync(fd);
  // Another thread can take the number in between, as a rule to read one file.
  for (let attempt = 1; !openAs(path, fd); attempt++) {
    if (attempt === ATTEMPTS) throw new Error('another thread took its descriptor; start again');
    await sleep(10);
  }
}
