import { closeSync, openSync, readSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { TroupeError } from '../../../machines/protocol/errors.js';
import { DATA_FILE, LOCK_FILE } from '../directory-files.js';
import { StoreDamaged } from '../../store.js';
import { announceReader } from './readers.js';

/** LMDB maps its file and trusts it, so damage kills the process. Plain reads only ever fail. */
export class DataFile {
  readonly #directory: string;
  readonly #path: string;
  readonly #fd: number;
  readonly #lastStart: number | undefined;

  constructor(directory: string) {
    this.#directory = directory;
    this.#path = join(directory, DATA_FILE);
    this.#lastStart = this.#serverStart();
    this.#fd = openSync(this.#path, 'r');
    try {
      announceReader(this.#fd);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  read(position: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    if (readSync(this.#fd, bytes, 0, length, position) === length) return bytes;
    throw new StoreDamaged(`${this.#path} is cut short: it ends before byte ${position + length}`);
  }

  damaged(reason: string): StoreDamaged {
    // A new server knows nothing of the pages that the one before it kept for this reader.
    if (this.#serverStart() !== this.#lastStart) {
      throw new TroupeError(`a server started on ${this.#directory} while it was read; try again`);
    }
    return new StoreDamaged(`${this.#path} is damaged: ${reason}`);
  }

  noSuchPage(page: number): StoreDamaged {
    return this.damaged(`it refers to page ${page}, which does not exist`);
  }

  close(): void {
    closeSync(this.#fd);
  }

  #serverStart(): number | undefined {
    return statSync(join(this.#directory, LOCK_FILE), { throwIfNoEntry: false })?.mtimeMs;
  }
}

/** A signed 64-bit field. One too large to be exact is too large for any check to pass. */
export function int64(bytes: Buffer, at: number): number {
  return bytes.readInt32LE(at + 4) * 2 ** 32 + bytes.readUInt32LE(at);
}
