import { attempt, type OnDamage, refuse } from '../../damage.js';
import { int64 } from './file.js';
import { FIRST_PAGE, type TreeRoot, UNSURE_OF_LAST_COMMIT } from './header.js';
import type { KeyDecoder, Page, PageRun } from './page.js';
import type { Snapshot } from './snapshot.js';
import { Tree } from './tree.js';

const WORD = 8;

/** Free pages are filed under the commit that freed them. An empty key makes its page garbled. */
const decodeCommit: KeyDecoder = (page, start, end) =>
  end - start === WORD ? page.readBigUInt64LE(start).toString(16).padStart(16, '0') : '';

/** Each page has one use at most. lmdb-js can lose track of a free page, so some have none. */
class PageUses {
  readonly #snapshot: Snapshot;
  readonly #used = new Set<number>();

  constructor(snapshot: Snapshot) {
    this.#snapshot = snapshot;
  }

  claim({ first, count }: PageRun): void {
    const { file, header } = this.#snapshot;
    if (first < FIRST_PAGE || first + count - 1 > header.lastPage) throw file.noSuchPage(first);
    for (let page = first; page < first + count; page++) {
      if (this.#used.has(page)) throw file.damaged(`page ${page} has two uses`);
      this.#used.add(page);
    }
  }
}

/** A count of words, then each a page, a zero to skip, or minus a run's length before its start. */
function freeRuns({ file }: Snapshot, leaf: Page, index: number): PageRun[] {
  const list = leaf.value(index);
  const wordAt = (place: number): number => {
    if (place >= 0 && (place + 1) * WORD <= list.length) return int64(list, place * WORD);
    throw file.damaged(`a list of free pages on page ${leaf.number} is garbled`);
  };
  const length = wordAt(0);
  wordAt(length);
  const runs: PageRun[] = [];
  for (let place = 1; place <= length; place++) {
    const word = wordAt(place);
    if (word > 0) runs.push({ first: word, count: 1 });
    if (word < 0) runs.push({ first: wordAt(++place), count: -word });
  }
  return runs;
}

/** Reads all that LMDB would ever read of this commit, and checks every row's checksum. */
export function checkDataFile(snapshot: Snapshot, onDamage: OnDamage = refuse): void {
  const { file, header } = snapshot;
  const uses = new PageUses(snapshot);

  function checkTree(tree: Tree, root: TreeRoot, check: (leaf: Page, index: number) => void): void {
    let [found, isWhole] = [0, true];
    const onLostPage: OnDamage = (damage) => {
      isWhole = false;
      onDamage(damage);
    };
    for (const page of tree.pages(onLostPage)) {
      attempt(() => uses.claim({ first: page.number, count: 1 }), onDamage);
      if (!page.isLeaf) continue;
      found += page.keys.length;
      for (let index = 0; index < page.keys.length; index++) {
        attempt(() => {
          check(page, index);
          const overflow = page.overflow(index);
          if (overflow) uses.claim(overflow);
        }, onDamage);
      }
    }
    if (isWhole && found !== root.entries) {
      onDamage(file.damaged(`it holds ${found} records where its header says ${root.entries}`));
    }
  }

  checkTree(snapshot.rows, header.rows, (leaf, index) => snapshot.checkRow(leaf, index));
  const freePages = new Tree(file, header, header.freePages, decodeCommit);
  let lastFreedBy = 0;
  checkTree(freePages, header.freePages, (leaf, index) => {
    lastFreedBy = Number.parseInt(leaf.keys[index] ?? '', 16);
    if (lastFreedBy < 1 || lastFreedBy > header.commit) {
      throw file.damaged(`page ${leaf.number} lists pages freed by a commit that never was`);
    }
    for (const run of freeRuns(snapshot, leaf, index)) uses.claim(run);
  });
  // A raised id makes the older header pass for the newer, which would undo the last commit.
  if (header.replacedRoot && lastFreedBy < header.commit) {
    onDamage(file.damaged(UNSURE_OF_LAST_COMMIT));
  }
}
