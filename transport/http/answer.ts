import { Readable } from 'node:stream';
import { SMALL_BYTES } from '../../runtime/memory/bytes-in-flight.js';
import { JsonText } from '../../storage/json-text.js';
import { type Backend, type ExchangeContext, passageOf, signalOf } from './exchange.js';
import { watchForStall } from './stalls.js';

/** Sets the body, for Koa to send once the host's middleware has had its say. */
export function answerWith(ctx: ExchangeContext, { settings }: Backend, answer: unknown): void {
  const json = new JsonText(answer);
  const bytes = json.bytes();
  if (bytes <= SMALL_BYTES) ctx.body = json.toString();
  else answerInPieces(ctx, settings.stallTimeoutMs, json, bytes);
}

function answerInPieces(
  ctx: ExchangeContext,
  stallTimeoutMs: number,
  json: JsonText,
  bytes: number,
): void {
  const { res, socket } = ctx;
  const signal = signalOf(ctx);
  signal.throwIfAborted();
  let taken = 0;
  function* counted(): Generator<string> {
    for (const piece of json.pieces()) {
      taken++;
      yield piece;
    }
  }
  // As strings: a buffer for each piece would add up to one more copy of the whole.
  ctx.body = Readable.from(counted());
  ctx.length = bytes;

  const stop = watchForStall(
    stallTimeoutMs,
    () => socket.destroy(),
    () => taken,
  );
  const release = passageOf(ctx).hold(bytes);
  const end = (): void => {
    stop();
    release();
    signal.removeEventListener('abort', end);
  };
  signal.addEventListener('abort', end);
  res.once('finish', end);
}
