/** The message, as the command line and stdin give it. */
import { createReadStream } from 'node:fs';
import { basename, extname } from 'node:path';
import { lookup } from 'mime-types';
import type { Json, JsonObject, Part } from '../../machines/protocol/a2a.js';
import { messageOf, quote } from '../../machines/protocol/errors.js';
import { parseExactJson } from '../../runtime/extensions/exact-json.js';
import { isObject } from '../../runtime/json.js';
import { UsageError } from '../exit.js';
import { tokensOf } from './flags.js';

const MAX_INPUT_BYTES = 64 * 1024 * 1024;

/** The registry has `.ts` and `.mts` for video, which is not what people send an agent. */
const mediaTypeOf = (filename: string): string | undefined =>
  /\.[cm]?ts$/i.test(filename) ? 'text/plain' : lookup(extname(filename)) || undefined;

const nameOf = (path: string): string => (path === '-' ? 'stdin' : path);

async function bytesOf(path: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    if (path === '-' && process.stdin.readableEnded) throw new Error('it can give only one part');
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      size += chunk.length;
      if (size > MAX_INPUT_BYTES) throw new Error('it is over 64 MiB; pass a URL to --file');
      chunks.push(chunk);
    }
  } catch (error) {
    throw new UsageError(`${nameOf(path)} cannot be read: ${messageOf(error)}`);
  }
  return Buffer.concat(chunks);
}

async function textIn(path: string): Promise<string> {
  const bytes = await bytesOf(path);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new UsageError(
      `${nameOf(path)} is not UTF-8 text; save it as UTF-8, or send it by --file`,
    );
  }
}

function parse(text: string, what: string): Json {
  try {
    return parseExactJson(text) as Json;
  } catch (error) {
    throw new UsageError(`${what} is not usable JSON: ${messageOf(error)}`);
  }
}

/** JSON from a file, from stdin for `-`, or written out in place of a file's name. */
async function jsonFrom(flag: string, source: string): Promise<Json> {
  if (/^\s*[[{]/.test(source)) return parse(source, flag);
  return parse(await textIn(source), `${flag} ${nameOf(source)}`);
}

export async function objectFrom(flag: string, source?: string): Promise<JsonObject | undefined> {
  const value = source === undefined ? undefined : await jsonFrom(flag, source);
  if (value === undefined || isObject(value)) return value;
  throw new UsageError(`${flag} must be a JSON object`);
}

async function filePart(source: string): Promise<Part> {
  const isUrl = /^[a-z][a-z\d+.-]+:\/\//i.test(source) && URL.canParse(source);
  const filename = basename(isUrl ? new URL(source).pathname : nameOf(source));
  const mediaType = mediaTypeOf(filename);
  if (isUrl) return { url: source, filename, mediaType };
  const raw = (await bytesOf(source)).toString('base64');
  return { raw, filename, mediaType: mediaType ?? 'application/octet-stream' };
}

async function stdinPart(): Promise<Part> {
  const text = (await textIn('-')).replace(/[\r\n]+$/, '');
  if (text !== '') return { text };
  throw new UsageError('there is nothing to send: stdin is empty, and no TEXT or part was given');
}

/** TEXT first, then the parts in the order of their flags. With none of them, stdin is the text. */
export async function partsFrom(words: string[]): Promise<Part[]> {
  const parts: Part[] = [];
  const text = words.join(' ');
  if (words.length > 0) parts.push(text === '-' ? await stdinPart() : { text });
  for (const { flag, value = '' } of tokensOf()) {
    if (flag === 'text') parts.push({ text: value });
    if (flag === 'file') parts.push(await filePart(value));
    if (flag === 'data') parts.push({ data: await jsonFrom('--data', value) });
    if (flag !== 'media-type') continue;
    const last = parts.at(-1);
    if (!last)
      throw new UsageError(`--media-type ${quote(value)} must follow the part that it is for`);
    last.mediaType = value;
  }
  if (parts.length > 0) return parts;
  if (process.stdin.isTTY) throw new UsageError('give the TEXT to send, or pipe it in');
  return [await stdinPart()];
}
