import { createServer } from 'node:http';
import { Router } from '@koa/router';
import Koa, { type Middleware } from 'koa';
import { messageOf } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { Listener } from '../server/listener.js';
import { addActions } from './actions.js';
import { guard, newToken } from './guard.js';
import { addPages } from './pages.js';
import { addReads } from './reads.js';
import { addStreams } from './streams.js';
import type { Subject } from './subject.js';

/** In plain words, and with the cause: whoever has the token may read the whole store anyway. */
function answerErrors({ live }: Subject): Middleware {
  return async (ctx, next) => {
    try {
      await next();
    } catch (error) {
      ctx.status = error instanceof ProtocolError ? error.codes.http : 500;
      ctx.type = 'text';
      ctx.body = live?.service.secrets.redact(messageOf(error)) ?? messageOf(error);
    }
  };
}

/** Serves the console on loopback for the rest of the process's life. Resolves with its URL. */
export async function openConsole(subject: Subject, port: number): Promise<string> {
  const token = newToken();
  const router = new Router();
  await addPages(router, subject.live);
  addReads(router, subject);
  addStreams(router, subject.live);
  if (subject.live) addActions(router, subject.live.service);

  const app = new Koa().use(answerErrors(subject)).use(guard(token)).use(router.routes());
  // All that is left for Koa to report is a browser that hung up.
  app.silent = true;
  const handle = app.callback();
  const http = createServer((request, response) => void handle(request, response));
  const listener = new Listener(http, () => http.closeIdleConnections());
  const bound = await listener.bind('127.0.0.1', port, '--inspect-port');
  return `http://${bound.address}:${bound.port}/?token=${token}`;
}
