import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { tooLarge } from './setbacks.js';

/** Server-sent events, with `undefined` for each piece of the body, as a sign of life. */
export async function* eventsOf(
  chunks: AsyncIterable<Buffer>,
  maxBytes: number,
): AsyncGenerator<EventSourceMessage | undefined> {
  const events: EventSourceMessage[] = [];
  let isTooLarge = false;
  const parser = createParser({
    maxBufferSize: maxBytes,
    onEvent: (event) => (event.data.length > maxBytes ? (isTooLarge = true) : events.push(event)),
    onError: ({ type }) => (isTooLarge ||= type === 'max-buffer-size-exceeded'),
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
}
