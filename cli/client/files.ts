/** The files in what an agent has sent, under names that are safe to write. */
import { extname } from 'node:path';
import { extension, lookup } from 'mime-types';
import type { Artifact, Part } from '../../machines/protocol/a2a.js';

export interface SentFile {
  name: string;
  /** In order. They hold all bytes, all text, or one link or value. */
  chunks: Part[];
}

/** Leaves room for an extension and a number in the 255 bytes that file systems allow. */
const MAX_STEM_BYTES = 200;
const LONGEST_EXTENSION = 16;

/** One visible name in the folder, which means the same to every system and is no flag to a command. */
function safeName(given: string): string {
  const name = (given.split(/[/\\]/).findLast(Boolean) ?? '')
    .replace(/[\p{C}\p{Zl}\p{Zp}<>:"|?*]/gu, '_')
    .replace(/^[\s.~-]+/, '')
    .replace(/^(con|prn|aux|nul|com\d|lpt\d)(?= *(\.|$))/i, '_$1');
  const trimmed = name.slice(0, name.split('').findLastIndex((one) => !/[\s.]/.test(one)) + 1);
  const own = extname(trimmed).length <= LONGEST_EXTENSION ? extname(trimmed) : '';
  const stem = trimmed.slice(0, trimmed.length - own.length);
  const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(MAX_STEM_BYTES));
  return (stem.slice(0, read) || 'file') + own;
}

/** An artifact's name is a title, so the dot in "Report v1.2" starts no extension. */
function nameOf({ filename, mediaType }: Part, title = ''): string {
  const name = safeName(filename ?? title);
  const usual = filename === undefined && !lookup(extname(name)) && extension(mediaType ?? '');
  return usual ? safeName(`${name}.${usual}`) : name;
}

/** A chunk is of the same kind as those before it, and need not repeat their name or type. */
function carriesOn([first]: Part[], { raw, text, mediaType }: Part): boolean {
  // ProtoJSON may leave empty bytes out, and a part with no content is read as empty text.
  if (text === '') return true;
  const isSameKind =
    raw === undefined ? text !== undefined && first?.text !== undefined : first?.raw !== undefined;
  return isSameKind && (mediaType ?? first?.mediaType) === (first?.mediaType ?? mediaType);
}

/** Bytes and links are files. Text and data are, if they have a file's name. */
export function filesIn({ name, parts }: Pick<Artifact, 'name' | 'parts'>): SentFile[] {
  const files: SentFile[] = [];
  const byFilename = new Map<string, SentFile>();
  let last: SentFile | undefined;
  for (const part of parts) {
    const { filename, raw, url } = part;
    const earlier = filename === undefined ? last : byFilename.get(filename);
    if (earlier && carriesOn(earlier.chunks, part)) {
      earlier.chunks.push(part);
      last = earlier;
    } else if ((filename ?? raw ?? url) !== undefined) {
      last = { name: nameOf(part, name), chunks: [part] };
      files.push(last);
      if (filename !== undefined) byFilename.set(filename, last);
    }
  }
  return files;
}
