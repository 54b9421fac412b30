import { Readable } from 'node:stream';
import { SMALL_BYTES } from '../../runtime/memory/bytes-in-flight.js';
import { type Backend, type ExchangeContext, passageOf, signalOf } from './exchange.js';
import { slicesOf, watchForStall } from './stalls.js';

/** Sets the body, for Koa to send once the host's middleware has had its say. */
export function answerWith(ctx: ExchangeContext, { settings }: Backend, answer: unknown): void {
  const json = JSON.stringify(answer);
  if (json.length <= SMALL_BYTES) ctx.body = json;
  else answerInSlices(ctx, settings.stallTimeoutMs, Buffer.from(json));
}

function answerInSlices(ctx: ExchangeContext, stallTimeoutMs: number, bytes: Buffer): void {
  const { res, socket } = ctx;
  const signal = signalOf(ctx);
  signal.throwIfAborted();
  let taken = 0;
  function* counted(): Generator<Buffer> {
    for (const slice of slicesOf(bytes)) {
      taken++;
      yield slice;
    }
  }
  ctx.body = Readable.from(counted(), { objectMode: false });
  ctx.length = bytes.length;

  const stop = watchForStall(
    stallTimeoutMs,
    () => socket.destroy(),
    () => taken,
  );
  const release = passageOf(ctx).hold(bytes.length);
  const end = (): void => {
    stop();
    release();
    signal.removeEventListener('abort', end);
  };
  signal.addEventListener('abort', end);
  res.once('finish', end);
}
