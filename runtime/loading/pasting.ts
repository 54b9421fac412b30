/** What a chat, a web page or a word processor leaves in YAML or JSON that was copied from it. */
import { type Document, Scalar, visit } from 'yaml';

export interface Flaw {
  offset: number;
  problem: string;
}

/** Spaces other than the plain one, and characters that take no room. */
export const INVISIBLE = /[^\P{Z} ]|\p{Cf}|[^\P{Cc}\t\n]/gu;

const NAMES: Record<string, string> = {
  '\u00a0': 'a no-break space',
  '\u202f': 'a narrow no-break space',
  '\u200b': 'a zero-width space',
  '\ufeff': 'a byte-order mark',
};

/** Where an invisible character is no part of a sentence: after `key:` or `-`, first, or after one word. */
const OUTSIDE_PROSE = new RegExp(
  String.raw`(?<=(?:^|\n) *(?:-|[\w.-]+:)?)(?:${INVISIBLE.source})|(?<=^[!-~]+)(?:${INVISIBLE.source})+$`,
  'u',
);

export function codeOf(character: string): string {
  return `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
}

function invisibleAt(text: string, offset: number): Flaw {
  const [character = ''] = text.slice(offset, offset + 2);
  const isSpace = /\p{Z}/u.test(character);
  const name = NAMES[character] ?? (isSpace ? 'an unusual space' : 'an invisible character');
  const remedy = isSpace ? 'type a plain space in its place' : 'delete it';
  return { offset, problem: `there is ${name} (${codeOf(character)}); ${remedy}` };
}

/** In text without quotes, which is what the parser takes all of these for. */
function flawIn(text: string, [from, to]: readonly number[], isKey: boolean): Flaw | undefined {
  const offset = from ?? 0;
  const plain = text.slice(offset, to);
  const at = plain.search(isKey ? INVISIBLE : OUTSIDE_PROSE);
  if (at !== -1) return invisibleAt(text, offset + at);
  if (/^[“”‘’„][!-~]+[“”‘’]$/.test(plain)) {
    return { offset, problem: 'there are curly quotes; type straight ones in their place' };
  }
  if (isKey && /^[–—•] /.test(plain)) {
    return { offset, problem: `an item of a list starts with ${plain[0]}; type - in its place` };
  }
  return undefined;
}

/** The first trace of pasting, even where the parser would make something of it. */
export function pastingFlaw(text: string, document: Document): Flaw | undefined {
  const flaws: (Flaw | undefined)[] = [];
  // One inside a block of instructions is indented.
  const fence = text.search(/^(```|~~~)/m);
  if (fence !== -1) {
    const problem = 'this is a Markdown fence; keep only what is between the fences';
    return { offset: fence, problem };
  }
  visit(document, {
    Scalar(place, { type, range }) {
      if (type === Scalar.PLAIN && range) flaws.push(flawIn(text, range, place === 'key'));
    },
  });
  for (const { pos } of document.errors.slice(0, 1)) {
    const at = text.slice(pos[0], pos[1]).search(INVISIBLE);
    if (at !== -1) flaws.push(invisibleAt(text, pos[0] + at));
  }
  return flaws.find((flaw) => flaw !== undefined);
}
