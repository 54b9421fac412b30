import { quote } from '../../../machines/protocol/errors.js';
import { followPointer } from '../../json.js';
import {
  type ArtifactPiece,
  type Passage,
  type ReadOptions,
  SessionArtifactError,
} from './contract.js';

/** Even with every character escaped, a piece is small enough to go to a model as it is. */
const MAX_LENGTH = 16_000;
const DEFAULT_LENGTH = 8000;
const MAX_MATCHES = 20;
const MAX_SEARCH_LENGTH = 500;
const MATCH_CONTEXT = 100;

const PASSAGE_LENGTH = 600;
const MAX_QUERY_WORDS = 16;
/** Only passages that hold a word of the query are ranked, and only this many for each word. */
const PASSAGES_PER_WORD = 2000;

function checkWhole(name: string, value: number, min: number): void {
  if (Number.isInteger(value) && value >= min) return;
  throw new SessionArtifactError(`${name} must be a whole number from ${min} up, not ${value}`);
}

function textAt(json: string, pointer: string): string {
  let root: unknown;
  try {
    root = JSON.parse(json);
  } catch {
    throw new SessionArtifactError('a pointer needs an artifact that is JSON');
  }
  const value = followPointer(root, pointer);
  if (value === undefined) {
    throw new SessionArtifactError(
      `the pointer ${quote(pointer)} names nothing; one looks like /items/0`,
    );
  }
  return typeof value === 'string' ? value : JSON.stringify(value);
}

function around(text: string, start: number, end: number): string {
  return text.slice(Math.max(0, start - MATCH_CONTEXT), end + MATCH_CONTEXT).toWellFormed();
}

function matchesIn(text: string, search: string, offset: number): Partial<ArtifactPiece> {
  if (search.length > MAX_SEARCH_LENGTH) {
    throw new SessionArtifactError(`search takes at most ${MAX_SEARCH_LENGTH} characters`);
  }
  const matches: Passage[] = [];
  let at = text.indexOf(search, offset);
  for (; at !== -1 && matches.length < MAX_MATCHES; at = text.indexOf(search, at + search.length)) {
    matches.push({ offset: at, text: around(text, at, at + search.length) });
  }
  return at === -1 ? { matches } : { matches, nextOffset: at };
}

export function pieceOf(content: string | Buffer, options: ReadOptions): ArtifactPiece {
  const { offset = 0, length = DEFAULT_LENGTH, pointer, search } = options;
  checkWhole('offset', offset, 0);
  checkWhole('length', length, 1);
  if (typeof content !== 'string' && (pointer || search)) {
    throw new SessionArtifactError('this artifact is bytes; read it by offset and length only');
  }
  const whole = typeof content === 'string' && pointer ? textAt(content, pointer) : content;
  const place = { offset, totalLength: whole.length };
  if (typeof whole === 'string' && search) return { ...matchesIn(whole, search, offset), ...place };

  let end = offset + Math.min(length, MAX_LENGTH);
  if (typeof whole === 'string' && (whole.codePointAt(end - 1) ?? 0) > 0xffff) end++;
  const piece =
    typeof whole === 'string'
      ? { text: whole.slice(offset, end).toWellFormed() }
      : { base64: whole.toString('base64', offset, end) };
  return { ...piece, ...place, ...(end < whole.length && { nextOffset: end }) };
}

/** A word may begin inside a run of letters, as in Chinese or `getUserName`. */
function termsIn(run: string, words: string[]): string[] {
  const term = run.toLowerCase();
  const starts = words.map((word) => term.indexOf(word.toLowerCase())).filter((at) => at > 0);
  return [term, ...starts.map((at) => term.slice(at))];
}

/** Ranked by MiniSearch. The work is bounded by the query, not by the size of the text. */
export async function bestPassages(text: string, query: string, limit = 5): Promise<Passage[]> {
  checkWhole('limit', limit, 1);
  const tokenize = (words: string): string[] => words.match(/[\p{L}\p{N}\p{M}]+/gu) ?? [];
  const words = tokenize(query).slice(0, MAX_QUERY_WORDS);
  if (words.length === 0) throw new SessionArtifactError('the query has no words');

  const starts = new Set<number>();
  for (const word of words) {
    const pattern = new RegExp(word.slice(0, MATCH_CONTEXT), 'giu');
    for (let found = 0; found < PASSAGES_PER_WORD; found++) {
      const index = pattern.exec(text)?.index;
      if (index === undefined) break;
      const start = index - (index % PASSAGE_LENGTH);
      starts.add(start);
      pattern.lastIndex = start + PASSAGE_LENGTH;
    }
  }
  const passageAt = (start: number): Passage => ({
    offset: Math.max(0, start - MATCH_CONTEXT),
    text: around(text, start, start + PASSAGE_LENGTH),
  });
  const { default: MiniSearch } = await import('minisearch');
  const index = new MiniSearch({
    fields: ['text'],
    tokenize,
    processTerm: (term) => termsIn(term, words),
    searchOptions: { processTerm: (word) => word.toLowerCase() },
  });
  await index.addAllAsync(
    Array.from(starts, (start) => ({ id: start, text: passageAt(start).text })),
    { chunkSize: 200 },
  );
  const ranked = index.search(words.join(' '), { prefix: true });
  return ranked.slice(0, Math.min(limit, MAX_MATCHES)).map(({ id }) => passageAt(Number(id)));
}
