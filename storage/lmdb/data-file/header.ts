/** Pages 0 and 1 (`MDB_meta` in LMDB's mdb.c). Commits write them in turn; the later one counts. */
import { StoreDamaged } from '../../store.js';
import { attempt, type OnDamage } from '../../damage.js';
import { type DataFile, int64 } from './file.js';

export interface TreeRoot {
  page: number;
  /** Zero for an empty tree, which has no page. */
  depth: number;
  entries: number;
  /** How many pages the tree takes up. */
  pages: number;
}

export interface Header {
  pageSize: number;
  /** The id of the transaction that wrote this. */
  commit: number;
  /** A sound file may end before it: pages that one transaction took and freed are never written. */
  lastPage: number;
  /** No commit so far can have used this many. */
  mappedPages: number;
  rows: TreeRoot;
  freePages: TreeRoot;
  /** This commit replaced the root of the rows, so it must have listed the old one as free. */
  replacedRoot?: boolean;
}

const HEADER_BYTES = 160;
const AT = {
  kind: 18,
  magic: 24,
  version: 28,
  mapSize: 40,
  pageSize: 48,
  lastPage: 144,
  commit: 152,
};
const TREES = { freePages: { at: 48, flags: 0x08 }, rows: { at: 96, flags: 0 } };
const [META_PAGE, MAGIC, VERSION, MAX_DEPTH, NO_PAGE] = [0x08, 0xbeefc0de, 2, 32, -1];
const PAGE_SIZES = [4096, 8192, 16384, 32768, 65536];

export const FIRST_PAGE = 2;
export const UNSURE_OF_LAST_COMMIT = 'its two headers disagree on which commit was the last';

/** The last commit is whole, but its header hides it from LMDB. A copy of it is sound. */
export class HiddenCommit extends StoreDamaged {}

function treeAt(bytes: Buffer, { at, flags }: { at: number; flags: number }): TreeRoot | undefined {
  const depth = bytes.readUInt16LE(at + 6);
  const [entries, page] = [int64(bytes, at + 32), int64(bytes, at + 40)];
  const pages = int64(bytes, at + 8) + int64(bytes, at + 16) + int64(bytes, at + 24);
  const isSound = depth === 0 ? page === NO_PAGE && entries === 0 : depth <= MAX_DEPTH;
  return isSound && bytes.readUInt16LE(at + 4) === flags
    ? { page, depth, entries, pages }
    : undefined;
}

function decode(file: DataFile, bytes: Buffer, page: number): Header {
  const pageSize = bytes.readUInt32LE(AT.pageSize);
  const [commit, lastPage] = [int64(bytes, AT.commit), int64(bytes, AT.lastPage)];
  const mappedPages = Math.ceil(int64(bytes, AT.mapSize) / pageSize);
  const [rows, freePages] = [treeAt(bytes, TREES.rows), treeAt(bytes, TREES.freePages)];
  const isSound =
    bytes.readUInt16LE(AT.kind) === META_PAGE &&
    bytes.readUInt32LE(AT.magic) === MAGIC &&
    bytes.readUInt16LE(AT.version) === VERSION &&
    PAGE_SIZES.includes(pageSize) &&
    (commit === 0 || commit % 2 === page) &&
    lastPage >= FIRST_PAGE - 1 &&
    lastPage < mappedPages;
  if (isSound && rows && freePages)
    return { pageSize, commit, lastPage, mappedPages, rows, freePages };
  throw file.damaged(`its header on page ${page} is not valid`);
}

function readBoth(file: DataFile): [Buffer, Buffer] {
  const first = file.read(0, HEADER_BYTES);
  const stated = first.readUInt32LE(AT.pageSize);
  return [first, file.read(PAGE_SIZES.includes(stated) ? stated : 4096, HEADER_BYTES)];
}

/** The commit that wrote a root page, as that page itself has it. */
function writerOf(file: DataFile, { pageSize, lastPage }: Header, root: TreeRoot): number {
  if (root.depth === 0) return 0;
  if (root.page < FIRST_PAGE || root.page > lastPage) throw file.noSuchPage(root.page);
  return int64(file.read(root.page * pageSize, 16), 8);
}

/** A lowered id makes the newer header pass for the older, but its root pages tell on it. */
function checkOrder(file: DataFile, older: Header, newer: Header): void {
  const isInOrder =
    older.pageSize === newer.pageSize &&
    older.commit === Math.max(0, newer.commit - 1) &&
    [older.rows, older.freePages].every((root) => writerOf(file, older, root) <= older.commit);
  if (!isInOrder) throw file.damaged(UNSURE_OF_LAST_COMMIT);
}

/**
 * When the write of a header fails, LMDB puts back its old id and last page, and leaves the new
 * roots. A changed bit can look the same, and then clients were told of that commit. Its pages are
 * synced either way, so to keep it is right in both cases, as after a crash.
 */
function hiddenIn(file: DataFile, older: Header, newer: Header): Header | undefined {
  const hidden = { ...older, commit: newer.commit + 1, lastPage: older.mappedPages - 1 };
  const wrote = (root: TreeRoot): boolean => writerOf(file, hidden, root) === hidden.commit;
  const isHidden = attempt(
    () => wrote(older.rows) && wrote(older.freePages),
    () => {}, // `checkOrder` reports it
  );
  return isHidden ? hidden : undefined;
}

function latestOf(file: DataFile, pages: Buffer[], onDamage: OnDamage): Header | undefined {
  const [newer, older] = pages
    .flatMap((bytes, page) => attempt(() => decode(file, bytes, page), onDamage) ?? [])
    .sort((a, b) => b.commit - a.commit);
  if (!newer || !older) return newer;
  const hidden = hiddenIn(file, older, newer);
  if (hidden) {
    onDamage(new HiddenCommit(file.damaged(UNSURE_OF_LAST_COMMIT).message));
    return hidden;
  }
  attempt(() => checkOrder(file, older, newer), onDamage);
  return { ...newer, replacedRoot: older.rows.depth > 0 && older.rows.page !== newer.rows.page };
}

export function readHeader(file: DataFile, onDamage: OnDamage): Header {
  for (;;) {
    const pages = readBoth(file);
    const damages: StoreDamaged[] = [];
    const header = latestOf(file, pages, (damage) => damages.push(damage));
    // A server that committed meanwhile may have shown half a header, or reused the older root.
    if (!Buffer.concat(pages).equals(Buffer.concat(readBoth(file)))) continue;
    for (const damage of damages) onDamage(damage);
    if (header) return header;
    throw file.damaged('neither of its headers can be read');
  }
}
