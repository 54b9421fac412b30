import { closeSync, constants, existsSync, ftruncateSync, openSync } from 'node:fs';
import { readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { tryLock } from 'fs-native-extensions';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { DATA_FILE, LOCK_FILE } from './directory-files.js';

/** Past any end of the file, as Windows bars writes to a locked range, and beside the readers' byte. */
const WRITER_BYTE = 2 ** 52 + 1;

const SERVERS_ADVICE = 'stop it or choose another --state-dir';

function inUse(directory: string, holder: string): A2AConfigError {
  return new A2AConfigError(
    `state directory ${directory} is in use by ${holder}; ${SERVERS_ADVICE}`,
  );
}

/** For a command that is about this very directory, so that no other would do. */
export function withAdviceIfInUse(error: unknown, advice: string): unknown {
  if (!(error instanceof A2AConfigError) || !error.message.endsWith(SERVERS_ADVICE)) return error;
  return new A2AConfigError(error.message.slice(0, -SERVERS_ADVICE.length) + advice);
}

/**
 * A second lock, on what nobody deletes because it looks stale. It lasts until the descriptor is
 * closed. macOS locks only whole files, and readers lock the data file, so there it is the directory.
 */
export function lockData(directory: string): number {
  const isWhole = process.platform === 'darwin';
  const fd = isWhole
    ? openSync(directory, 'r')
    : openSync(join(directory, DATA_FILE), constants.O_RDWR | constants.O_CREAT, 0o600);
  if (isWhole ? tryLock(fd) : tryLock(fd, WRITER_BYTE, 1)) return fd;
  closeSync(fd);
  throw inUse(directory, `a process whose ${LOCK_FILE} has been deleted`);
}

/**
 * The right to write a state directory. The operating system holds it for an open file, so it
 * ends with the process, however that ends. The process id in the file is only for messages.
 */
export class DirectoryLock {
  #fd: number | undefined;

  constructor(directory: string) {
    const path = join(directory, LOCK_FILE);
    const fd = openSync(path, constants.O_RDWR | constants.O_CREAT, 0o600);
    if (!tryLock(fd)) {
      closeSync(fd);
      const pid = Number.parseInt(readFileSync(path, 'utf8'), 10);
      throw inUse(directory, pid ? `process ${pid}` : 'another process');
    }
    this.#fd = fd;
    try {
      if (existsSync(join(directory, DATA_FILE))) closeSync(lockData(directory));
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** Overwrites in place, so that it needs no free space. */
  sign(): void {
    if (this.#fd === undefined) return;
    ftruncateSync(this.#fd, writeSync(this.#fd, `${process.pid}\n`, 0));
  }

  release(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}
