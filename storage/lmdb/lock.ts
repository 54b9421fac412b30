import { closeSync, constants, ftruncateSync, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { tryLock } from 'fs-native-extensions';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { LOCK_FILE } from './directory-files.js';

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
      throw new A2AConfigError(
        `state directory ${directory} is in use by ${pid ? `process ${pid}` : 'another process'}; ` +
          'stop it or choose another --state-dir',
      );
    }
    this.#fd = fd;
  }

  get isHeld(): boolean {
    return this.#fd !== undefined;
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
