import type { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { valuesIn } from '../../runtime/memory/weight.js';
import type { StreamEvent, TaskStream } from '../../runtime/operations/streaming.js';
import { type Backend, type ExchangeContext, passageOf, refusalOf } from './exchange.js';
import { writeTo } from './stalls.js';

/** How a binding wraps what it answers or streams. */
export interface Framing {
  result(result: object): unknown;
  error(refusal: ProtocolError): unknown;
}

export const SSE_TYPE = 'text/event-stream';

const frame = (id: number | string, data: unknown): string =>
  `id: ${id}\ndata: ${JSON.stringify(data)}\n\n`;

export const errorFrame = (id: number, data: unknown): string => `event: error\n${frame(id, data)}`;

/** Sends a stream as server-sent events, no faster than the reader takes them. */
export async function sendEvents(
  ctx: ExchangeContext,
  backend: Backend,
  stream: TaskStream,
  signal: AbortSignal,
  framing: Framing,
): Promise<void> {
  const { res } = ctx;
  ctx.respond = false;
  res.writeHead(200, {
    'Content-Type': SSE_TYPE,
    'Cache-Control': 'no-cache, no-transform',
    'X-Accel-Buffering': 'no',
  });
  res.flushHeaders();

  const { heartbeatMs, stallTimeoutMs } = backend.settings;
  const beat = (): unknown => res.writableNeedDrain || res.write(': heartbeat\n\n');
  const heartbeat = heartbeatMs > 0 ? setInterval(beat, heartbeatMs) : undefined;
  let lastId = Number(ctx.get('Last-Event-ID')) || 0;
  const passage = passageOf(ctx);
  const reader = { stream: res, passage, signal, stallTimeoutMs, drop: () => ctx.socket.destroy() };
  const write = (events: StreamEvent[]): Promise<void> => {
    const frames = events.map(({ id, response }) => frame(id, framing.result(response)));
    return writeTo(reader, Buffer.from(frames.join('')), valuesIn(events));
  };
  try {
    for await (const events of stream) {
      lastId = events.at(-1)?.id ?? lastId;
      heartbeat?.refresh();
      await write(events.splice(0));
    }
  } catch (error) {
    // An error is no event of the task, so it repeats the id that a reader would resume from.
    if (!signal.aborted) {
      res.write(errorFrame(lastId, framing.error(refusalOf(error, backend))));
    }
  } finally {
    clearInterval(heartbeat);
    res.end();
  }
}
