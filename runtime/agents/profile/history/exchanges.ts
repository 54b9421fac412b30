import type { ModelMessage } from 'ai';
import type { Turn } from '../../../agent.js';
import { isObject } from '../../../json.js';

/** A caller's message and all that answered it, so no tool call is apart from its result. */
export interface Exchange {
  /** The place of its first message in the history. */
  start: number;
  messages: ModelMessage[];
}

const BYTES_PER_TOKEN = 4;
/** Providers count a file by its pixels or its pages, of which its size says little. */
const FILE_TOKENS = 1500;
const FILE_BYTES_PER_TOKEN = 40;

/** Those that lie wholly between these two places in the history. */
export async function exchangesOf(turn: Turn, start = 0, end = Infinity): Promise<Exchange[]> {
  if (start >= end) return [];
  const history = (await turn.history()) as ModelMessage[];
  const exchanges: Exchange[] = [];
  for (const [place, message] of history.entries()) {
    // After a tool's result, a user message holds the files that go with that result.
    const begins = message.role === 'user' && history[place - 1]?.role !== 'tool';
    const current = begins ? undefined : exchanges.at(-1);
    if (current) current.messages.push(message);
    else exchanges.push({ start: place, messages: [message] });
  }
  return exchanges.filter((exchange) => exchange.start >= start && endOf(exchange) <= end);
}

export function endOf({ start, messages }: Exchange): number {
  return start + messages.length;
}

/** As JSON, less what is only for the provider, and with a file's media type in its place. */
export function plainJson(value: unknown, onFile?: (bytes: number) => void): string {
  return JSON.stringify(value, (key, inner: unknown) => {
    if (key === 'providerOptions') return undefined;
    if (!isObject(inner) || typeof inner.mediaType !== 'string') return inner;
    const contents = inner.image ?? inner.data;
    if (typeof contents !== 'string') return inner;
    onFile?.(inner.mediaType.startsWith('image/') ? 0 : contents.length);
    return { file: inner.filename, mediaType: inner.mediaType };
  });
}

/** An estimate: each model has a tokenizer of its own, and not all are published. */
export function tokensIn(value: unknown): number {
  let ofFiles = 0;
  const words = plainJson(value, (bytes) => {
    ofFiles += Math.max(FILE_TOKENS, bytes / FILE_BYTES_PER_TOKEN);
  });
  return Math.ceil(ofFiles + Buffer.byteLength(words) / BYTES_PER_TOKEN);
}

/** The first of these, for as long as they fit. */
export function fitting(exchanges: Exchange[], tokens: number): Exchange[] {
  let left = tokens;
  const tooMany = exchanges.findIndex(({ messages }) => (left -= tokensIn(messages)) < 0);
  return tooMany === -1 ? exchanges : exchanges.slice(0, tooMany);
}
