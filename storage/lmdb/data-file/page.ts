/** A page of one of LMDB's trees (`MDB_page`, `MDB_node` and `MDB_ovpage` in mdb.c). */
import { type DataFile, int64 } from './file.js';
import { FIRST_PAGE, type Header } from './header.js';

const [PAGE_HEAD, NODE_HEAD, OVERFLOW_LINK] = [24, 8, 24];
const KINDS = { branch: 0x01, leaf: 0x02, overflow: 0x04 };
const VALUE_OVERFLOWS = 0x01;

/** Gives a key as text that sorts as the tree does. */
export type KeyDecoder = (page: Buffer, start: number, end: number) => string;

export interface PageRun {
  first: number;
  count: number;
}

/** Holds only what is safe to follow: construction checks all that LMDB would take on trust. */
export class Page {
  readonly number: number;
  readonly isLeaf: boolean;
  /** A branch's first key means nothing, and is empty here. */
  readonly keys: string[] = [];
  readonly #nodes: number[] = [];
  readonly #file: DataFile;
  readonly #header: Header;
  readonly #bytes: Buffer;

  constructor(
    file: DataFile,
    header: Header,
    number: number,
    kind: 'branch' | 'leaf',
    decodeKey: KeyDecoder,
  ) {
    this.#file = file;
    this.#header = header;
    this.number = number;
    this.isLeaf = kind === 'leaf';
    this.#bytes = this.#read({ first: number, count: 1 }, kind);
    if (!this.#findNodes(decodeKey)) throw file.damaged(`page ${number} is garbled`);
  }

  child(index: number): number {
    return this.#bytes.readUIntLE(this.#node(index), 6);
  }

  /** Where a value that is too large for the leaf lies. */
  overflow(index: number): PageRun | undefined {
    const node = this.#node(index);
    if (this.#bytes.readUInt16LE(node + 4) !== VALUE_OVERFLOWS) return undefined;
    const link = this.#keyEnd(node);
    return { first: int64(this.#bytes, link), count: int64(this.#bytes, link + 16) };
  }

  value(index: number): Buffer {
    const node = this.#node(index);
    const [start, size] = [this.#keyEnd(node), this.#bytes.readUInt32LE(node)];
    const run = this.overflow(index);
    if (!run) return this.#bytes.subarray(start, start + size);
    const bytes = this.#read(run, 'overflow');
    if (PAGE_HEAD + size <= bytes.length) return bytes.subarray(PAGE_HEAD, PAGE_HEAD + size);
    throw this.#file.damaged(`a value on page ${this.number} is longer than its pages`);
  }

  #node(index: number): number {
    return this.#nodes[index] ?? Number.NaN;
  }

  #keyEnd(node: number): number {
    return node + NODE_HEAD + this.#bytes.readUInt16LE(node + 6);
  }

  #read({ first, count }: PageRun, kind: keyof typeof KINDS): Buffer {
    const { pageSize, lastPage, commit } = this.#header;
    if (first < FIRST_PAGE || count < 1 || first + count - 1 > lastPage) {
      throw this.#file.noSuchPage(first);
    }
    const bytes = this.#file.read(first * pageSize, pageSize);
    const writtenBy = int64(bytes, 8);
    const isSound =
      int64(bytes, 0) === first &&
      writtenBy >= 0 &&
      writtenBy <= commit &&
      bytes.readUInt16LE(18) === KINDS[kind] &&
      (kind !== 'overflow' || bytes.readUInt32LE(20) === count);
    if (!isSound) throw this.#file.damaged(`page ${first} is not the ${kind} page it should be`);
    return count === 1 ? bytes : this.#file.read(first * pageSize, count * pageSize);
  }

  /** The nodes must be in the order of their keys, and fill the end of the page exactly. */
  #findNodes(decodeKey: KeyDecoder): boolean {
    const bytes = this.#bytes;
    const tableEnd = PAGE_HEAD + bytes.readUInt16LE(20);
    const nodesStart = PAGE_HEAD + bytes.readUInt16LE(22);
    if (tableEnd % 2 !== 0 || tableEnd > nodesStart || nodesStart >= bytes.length) return false;
    let unaccounted = bytes.length - nodesStart;
    let previous: string | undefined;
    for (let slot = PAGE_HEAD; slot < tableEnd; slot += 2) {
      const node = PAGE_HEAD + bytes.readUInt16LE(slot);
      if (node < nodesStart || node + NODE_HEAD > bytes.length) return false;
      const keyEnd = this.#keyEnd(node);
      const end = keyEnd + this.#inlineBytes(node);
      if (end > bytes.length) return false;
      const isBlank = !this.isLeaf && previous === undefined;
      const key = isBlank ? '' : decodeKey(bytes, node + NODE_HEAD, keyEnd);
      if (!isBlank && key <= (previous ?? '')) return false;
      unaccounted -= end - node + (end % 2);
      this.#nodes.push(node);
      this.keys.push((previous = key));
    }
    return unaccounted === 0;
  }

  #inlineBytes(node: number): number {
    if (!this.isLeaf) return 0;
    const flags = this.#bytes.readUInt16LE(node + 4);
    if (flags === 0) return this.#bytes.readUInt32LE(node);
    return flags === VALUE_OVERFLOWS ? OVERFLOW_LINK : Infinity;
  }
}
