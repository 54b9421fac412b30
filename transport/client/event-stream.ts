import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { jsonOrText } from './http.js';
import { tooLarge } from './setbacks.js';

export const STREAM_TYPE = /^(text\/event-stream|application\/(x-)?(ndjson|jsonl|jsonlines))\b/i;

/**
 * A stream's events, with `undefined` for each piece of the body, as a sign of life. JSON that has
 * no `data:` before it is an event too. Some peers send one a line, and some write a refusal as it
 * is, into the stream that they have already opened.
 */
export async function* eventsOf(
  chunks: AsyncIterable<Buffer>,
  maxBytes: number,
): AsyncGenerator<EventSourceMessage | undefined> {
  const events: EventSourceMessage[] = [];
  let isTooLarge = false;
  /** Bare JSON that is laid out over several lines, and so runs to the end of the stream. */
  let rest = '';
  const onEvent = (event: EventSourceMessage): void => {
    if (event.data.length > maxBytes) isTooLarge = true;
    else events.push(event);
  };
  const onBareLine = (line: string): void => {
    if (!rest && !/^\s*\{/.test(line)) return;
    if (rest || typeof jsonOrText(line) === 'string') rest += line;
    else onEvent({ data: line });
  };
  const parser = createParser({
    maxBufferSize: maxBytes,
    onEvent,
    onError({ type, line = '' }) {
      if (type === 'unknown-field') onBareLine(line);
      isTooLarge ||= type === 'max-buffer-size-exceeded' || rest.length > maxBytes;
    },
  });
  const decoder = new TextDecoder();
  for await (const chunk of chunks) {
    yield undefined;
    parser.feed(decoder.decode(chunk, { stream: true }));
    if (isTooLarge) throw tooLarge('an event of the stream', maxBytes);
    yield* events.splice(0);
  }
  // Some peers end without the blank line that closes their last event.
  parser.feed('\n\n');
  yield* events;
  if (rest) yield { data: rest };
}
