import { once } from 'node:events';
import type { Router } from '@koa/router';
import type { Context } from 'koa';
import type { OperatorEvents } from '../../runtime/operator.js';
import { feedStately } from './inspector/stately.js';
import type { Live } from './subject.js';
import type { Change } from './views.js';

/** However busy the server, a page hears of changes at most this often. */
const PULSE_MS = 100;

/** A reader this far behind is cut off. It reconnects, and starts again from the present. */
const MAX_UNREAD_BYTES = 8 * 1024 * 1024;

/** `open` starts what feeds the stream, and returns the way to stop that. */
function stream<Data>(ctx: Context, open: (send: (data: Data) => void) => () => void): void {
  const { res } = ctx;
  ctx.respond = false;
  res.writeHead(200, { 'Content-Type': 'text/event-stream' }).write('retry: 1000\n\n');
  const stop = open((data) => {
    if (res.writableLength > MAX_UNREAD_BYTES) res.destroy();
    else res.write(`data: ${JSON.stringify(data)}\n\n`);
  });
  res.once('close', stop);
}

/** Says only that something has changed. The page then reads what it shows, at its own pace. */
function streamChanges(ctx: Context, live: Live | undefined): void {
  if (!live) return stream(ctx, () => () => {});
  const { events } = live.service.operator();
  stream<Change>(ctx, (send) => {
    let timer: NodeJS.Timeout | undefined;
    const pulse = (): void => {
      timer ??= setTimeout(() => {
        timer = undefined;
        send('changed');
      }, PULSE_MS);
    };
    // The page hangs up once it has read how things were left.
    const farewell = (...[waitFor]: OperatorEvents['closing']): void => {
      send('closing');
      waitFor(once(ctx.res, 'close'));
    };
    // A session moves without a commit when an agent is slow to stop.
    const unwatch = live.actors.watch(pulse);
    events.setMaxListeners(0).on('committed', pulse).on('closing', farewell);
    return () => {
      unwatch();
      events.off('committed', pulse).off('closing', farewell);
      clearTimeout(timer);
    };
  });
}

export function addStreams(router: Router, live: Live | undefined): void {
  router.get('/api/changes', (ctx) => streamChanges(ctx, live));
  if (!live) return;
  router.get('/api/actors', (ctx) => {
    const alive = live.service.operator().actors();
    stream(ctx, (send) => feedStately(live.actors, alive, send));
  });
}
