import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { RootDatabase } from 'lmdb';
import { propertyOf } from '../machines/errors.js';
import { DATA_FILE } from './directory-files.js';

/** Reads every row, then tries a write, which reads the list of free pages, and abandons it. */
const READ_EVERYTHING = `
  const [, lmdb, path] = process.argv;
  const { open, ABORT } = require(lmdb);
  const db = open({ path, noSubdir: false, encoding: 'binary', overlappingSync: false });
  let rows = 0;
  for (const _ of db.getRange()) rows++;
  db.transactionSync(() => (db.putSync('probe', Buffer.alloc(1)), ABORT));
  process.exit(rows === db.getStats().entryCount ? 0 : 1);
`;

/**
 * Whether the data file has lost its end. Reading a page that is not there is a SIGBUS.
 *
 * A sound file can also end before its last page, since LMDB never writes pages that one
 * transaction both took and freed. Only reading tells the two apart, so a child takes the risk.
 */
export function isCutShort(db: Pick<RootDatabase, 'getStats'>, directory: string): boolean {
  const stats = db.getStats();
  const pages = statSync(join(directory, DATA_FILE)).size / Number(propertyOf(stats, 'pageSize'));
  if (pages >= Number(propertyOf(stats, 'lastPageNumber')) + 1) return false;
  if (!Number.isInteger(pages)) return true;
  const lmdb = createRequire(import.meta.url).resolve('lmdb');
  const args = ['--input-type=commonjs', '--eval', READ_EVERYTHING, lmdb, directory];
  return spawnSync(process.execPath, args, { stdio: 'ignore' }).status !== 0;
}
