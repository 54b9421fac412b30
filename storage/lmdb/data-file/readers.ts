/**
 * How another process reads beside a running server.
 *
 * It must not open the database with LMDB, not even read-only: on opening, lmdb-js writes the id
 * of the latest commit to memory that all processes share, and a commit that lands at that moment
 * is lost. So a reader only holds a shared lock on the data file and reads it plainly, while the
 * server, which looks for that lock in every transaction, keeps old pages from being reused.
 *
 * The reader need not wait for an answer. LMDB leaves the pages of commit n alone until
 * transaction n + 3, and by n + 2 the server has seen a lock that was taken before n + 1 ended.
 */
import { closeSync, openSync } from 'node:fs';
import { tryLock, unlock, waitForLockSync } from 'fs-native-extensions';
import type { RootDatabase, Transaction } from 'lmdb';

/** macOS locks only whole files. Windows bars writes to a locked range, so it lies past any end. */
const [OFFSET, LENGTH] = process.platform === 'darwin' ? [0, 0] : [2 ** 52, 1];

/** Lasts until the file is closed or the process ends. The wait is for one system call at most. */
export function announceReader(fd: number): void {
  waitForLockSync(fd, OFFSET, LENGTH, { shared: true });
}

/** The server's side. */
export class ReaderWatch {
  readonly #db: RootDatabase;
  #fd: number | undefined;
  #hold?: Transaction;

  constructor(db: RootDatabase, dataFile: string) {
    this.#db = db;
    this.#fd = openSync(dataFile, 'r+');
  }

  /** To be called after each write transaction has ended, and before the next begins. */
  look(): void {
    if (this.#fd === undefined) return;
    if (tryLock(this.#fd, OFFSET, LENGTH)) {
      unlock(this.#fd, OFFSET, LENGTH);
      this.#letGo();
    } else {
      this.#hold ??= this.#db.useReadTransaction();
    }
  }

  close(): void {
    this.#letGo();
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }

  #letGo(): void {
    this.#hold?.done();
    this.#hold = undefined;
  }
}
