import { hash, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, get, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { deferred } from '../../runtime/deferred.js';
import { newToken } from '../../transport/console/guard.js';
import { Listener } from '../../transport/server/listener.js';

/** The console of the server that is up, or why there is none. */
type Behind = { url: URL } | { reason: string };

const digestOf = (token: string): Buffer => hash('sha256', token, 'buffer');
const tokenIn = (url: URL): string => url.searchParams.get('token') ?? '';

function refuse(response: ServerResponse, status: number, reason: string): void {
  if (response.headersSent) return void response.destroy();
  const headers = { 'Content-Type': 'text/plain; charset=utf-8', 'Cache-Control': 'no-store' };
  response.writeHead(status, headers).end(reason);
}

/**
 * One URL for the consoles of all the servers that come and go, each of which has a port and a token of
 * its own. `Host` and `Origin` are passed on, for the console to judge.
 */
export class ConsoleDoor {
  readonly #token = newToken();
  #behind = deferred<Behind>();

  /** Resolves with the URL to print. */
  async open(port: number): Promise<string> {
    const http = createServer((incoming, response) => {
      this.#pass(incoming, response).catch(() => refuse(response, 503, 'the agent is reloading'));
    });
    const bound = await new Listener(http, () => {}).bind('127.0.0.1', port, '--inspect-port');
    return `http://${bound.address}:${bound.port}/?token=${this.#token}`;
  }

  /** Requests wait from here on, until there is a console or a reason. */
  hold(): void {
    const [earlier, next] = [this.#behind, deferred<Behind>()];
    this.#behind = next;
    void next.promise.then((behind) => earlier.resolve(behind));
  }

  /** A console's printed URL works once, and leads to the one that lasts. */
  async leadTo(printed: string): Promise<void> {
    const behind = this.#behind;
    const [answer] = (await once(get(printed), 'response')) as [IncomingMessage];
    behind.resolve({ url: new URL(answer.resume().headers.location ?? printed, printed) });
  }

  shut(reason: string): void {
    this.hold();
    this.#behind.resolve({ reason });
  }

  async #pass(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, headers } = incoming;
    const asked = new URL(`http://console${incoming.url}`);
    if (!timingSafeEqual(digestOf(tokenIn(asked)), digestOf(this.#token))) {
      return refuse(
        response,
        401,
        'the token is missing or wrong: open the URL that troupe printed',
      );
    }
    const behind = await this.#behind.promise;
    if ('reason' in behind) return refuse(response, 503, behind.reason);

    const token = tokenIn(behind.url);
    asked.searchParams.set('token', token);
    const path = asked.pathname + asked.search;
    const outgoing = request(behind.url, { method, headers, path, agent: false });
    outgoing.on('error', () => {});
    response.once('close', () => outgoing.destroy());
    const [answer] = (await once(incoming.pipe(outgoing), 'response')) as [IncomingMessage];
    response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
    if (!answer.headers['content-type']?.startsWith('text/html')) return pipeline(answer, response);
    // A page names the token in the URLs of its assets. The two are of one length.
    response.end((await text(answer)).replaceAll(token, this.#token));
  }
}
