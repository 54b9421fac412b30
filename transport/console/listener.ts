import { createServer } from 'node:http';
import { Router } from '@koa/router';
import Koa, { type Middleware } from 'koa';
import { messageOf } from '../../machines/protocol/errors.js';
import { invalidParams, ProtocolError } from '../../machines/protocol/protocol-error.js';
import { Listener } from '../server/listener.js';
import { addActions } from './actions.js';
import { guard, newToken } from './guard.js';
import { addPages } from './pages.js';
import { addReads } from './reads.js';
import { addStreams } from './streams.js';
import { type Live, type Subject, withoutSecrets } from './subject.js';

/** In plain words, and with the cause: whoever has the token may read the whole store anyway. */
function answerErrors(live: Live | undefined): Middleware {
  return async (ctx, next) => {
    try {
      await next();
    } catch (error) {
      ctx.status = error instanceof ProtocolError ? error.codes.http : 500;
      ctx.type = 'text';
      ctx.body = withoutSecrets(live, messageOf(error));
    }
  };
}

function apiOf(subject: Subject): Middleware {
  const router = new Router();
  addReads(router, subject);
  addStreams(router, subject.live);
  if (subject.live) addActions(router, subject.live.service);
  return router.routes() as Middleware;
}

/** Among the agents of a set, a request is about the one that `?agent=` names, or else the first. */
function chosenAmong(subjects: Subject[]): Middleware {
  const apis = subjects.map((subject) => ({ name: subject.name, api: apiOf(subject) }));
  return (ctx, next) => {
    const wanted = ctx.URL.searchParams.get('agent');
    const chosen = apis.find(({ name }) => wanted === null || name === wanted);
    if (chosen) return chosen.api(ctx, next);
    throw invalidParams('agent', `must be one of: ${apis.map(({ name }) => name).join(', ')}`);
  };
}

/** Serves the console on loopback for the rest of the process's life. Resolves with its URL. */
export async function openConsole(subjects: Subject[], port: number): Promise<string> {
  const token = newToken();
  // The pages and the secrets are the same for all.
  const live = subjects[0]?.live;
  const pages = new Router();
  await addPages(pages, live);

  const app = new Koa()
    .use(answerErrors(live))
    .use(guard(token))
    .use(pages.routes())
    .use(chosenAmong(subjects));
  // All that is left for Koa to report is a browser that hung up.
  app.silent = true;
  const handle = app.callback();
  const http = createServer((request, response) => void handle(request, response));
  const listener = new Listener(http, () => http.closeIdleConnections());
  const bound = await listener.bind('127.0.0.1', port, '--inspect-port');
  return `http://${bound.address}:${bound.port}/?token=${token}`;
}
