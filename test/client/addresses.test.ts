/** Peers whose card, or whose interface, is not where it should be. */
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { connect } from '../../index.js';
import { listen, taskIn } from '../support/peers.js';
import { failureOf, remoteAt } from '../support/remote.js';
import { SECRET } from '../support/rpc.js';

const [CARD, OLD_CARD] = ['/.well-known/agent-card.json', '/.well-known/agent.json'];
const DONE = { task: taskIn('completed', 'ok') };
const cardWith = (url: string, ...others: object[]) => ({
  name: 'a',
  supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }, ...others],
});

/** By path: JSON, in which `PORT` is the site's own; or a status, with a location. Else 404. */
async function site(pages: Record<string, object | [number, string?]>) {
  const seen: string[] = [];
  async function answer(request, response) {
    const { method, url = '', headers, socket } = request;
    const hasMessage = (await text(request)).includes('"go"');
    expect(headers.authorization).toBe(`Bearer ${SECRET}`);
    seen.push(`${method} ${url}${hasMessage ? ' go' : ''}`);
    const page = pages[url] ?? [404];
    if (Array.isArray(page)) response.writeHead(page[0], { location: page[1] ?? '' }).end('<p>');
    else response.end(JSON.stringify(page).replaceAll('PORT', String(socket.localPort)));
  }
  const server = createServer((...exchange) => void answer(...exchange));
  return { ...(await listen(server)), seen, pages };
}

test.each([404, 403, 200])(
  'a card at the older path is found, after HTTP %i at the newer',
  async (status) => {
    const { url } = await site({
      [`/a${CARD}`]: [status],
      [`/a${OLD_CARD}`]: cardWith('/'),
      '/': DONE,
    });
    expect((await remoteAt(`${url}/a`).invoke('go')).text).toBe('ok');
  },
);

test('without a card, the error has both paths and the option; a refusal is not hidden', async () => {
  const { reason, message } = await failureOf(remoteAt((await site({})).url).getCard());
  expect([reason, message]).toEqual([
    'CARD_NOT_FOUND',
    expect.stringMatching(/agent-card\.json or .*agent\.json.*--card-url/),
  ]);
  const locked = await site({ [CARD]: [401] });
  expect((await failureOf(remoteAt(locked.url).getCard())).name).toBe('A2AAuthError');
});

test('an outage at the newer path does not send the client to an older card', async () => {
  const { url, seen } = await site({ [CARD]: [503], [OLD_CARD]: cardWith('/') });
  expect((await failureOf(remoteAt(url, { retries: 0 }).getCard())).status).toBe(503);
  expect(seen).toEqual([`GET ${CARD}`]);
});

test('a card that has been found and is gone is waited for, with resend', async () => {
  const { url, pages, seen } = await site({ [CARD]: cardWith('http://localhost:1/'), '/': DONE });
  const remote = remoteAt(url, { resend: true });
  await failureOf(remote.invoke('go'));
  delete pages[CARD];
  const call = remote.invoke('go');
  await expect.poll(() => seen).toContain(`GET ${OLD_CARD}`);
  pages[CARD] = cardWith('/');
  expect((await call).text).toBe('ok');
});

test.each(['/engines/1/a2a/v1/card', '/card/?api-version=2'])(
  'cardUrl is used as it is: %s',
  async (path) => {
    const { url, seen } = await site({ [path]: cardWith('/'), '/': DONE });
    for (const cardUrl of [url + path, path]) await remoteAt(url, { cardUrl }).invoke('go');
    expect(seen).toEqual([`GET ${path}`, 'POST / go', `GET ${path}`, 'POST / go']);
  },
);

test.each([
  'https://other.invalid/a',
  '//other.invalid',
  'http://agents.invalid/a',
  'https://me:hunter2@agents.invalid',
  'agents.invalid/a',
])('neither cardUrl nor interfaceUrl can be %s', (address) => {
  for (const name of ['cardUrl', 'interfaceUrl']) {
    const attempt = () => connect({ endpoint: 'https://agents.invalid', [name]: address });
    expect(attempt).toThrow("on the endpoint's origin");
    expect(attempt).not.toThrow('hunter2');
  }
});

test.each(['0.0.0.0', 'localhost', '[::]', '[::1]'])(
  'a card that names %s means where it was served',
  async (host) => {
    const { url } = await site({ [CARD]: cardWith(`http://${host}:PORT/a?b`), '/a?b': DONE });
    expect((await remoteAt(url).invoke('go')).text).toBe('ok');
  },
);

test.each(['http://localhost:1/a', 'https://inside.invalid:PORT/a'])(
  'a card that names %s is refused, with advice that works',
  async (named) => {
    const { url, seen } = await site({ [CARD]: cardWith(named), '/a': DONE });
    const { message } = await failureOf(remoteAt(url).invoke('go'));
    expect(seen).toEqual([`GET ${CARD}`]);
    const interfaceUrl = /\(--interface-url\) to (\S+);/.exec(message)![1];
    expect((await remoteAt(url, { interfaceUrl }).invoke('go')).text).toBe('ok');
  },
);

test('interfaceUrl is spoken to in the binding whose path it ends with', async () => {
  const rest = {
    url: 'http://localhost:1/rest',
    protocolBinding: 'HTTP+JSON',
    protocolVersion: '1.0',
  };
  const card = cardWith('http://localhost:1/', rest);
  const { url } = await site({ [CARD]: card, '/team/rest/message:send': DONE, '/team': DONE });
  for (const interfaceUrl of ['/team/rest', '/team']) {
    expect((await remoteAt(url, { interfaceUrl }).invoke('go')).text).toBe('ok');
  }
});

test.each([307, 308])(
  'a redirect on the same origin that keeps the method is followed: %i',
  async (status) => {
    const pages = {
      [CARD]: [301, '/v2/card'],
      '/v2/card': cardWith('a'),
      '/v2/a': [status, 'a/'],
      '/v2/a/': DONE,
    };
    const { url, seen } = await site(pages);
    expect((await remoteAt(url).invoke('go')).text).toBe('ok');
    expect(seen.slice(2)).toEqual(['POST /v2/a go', 'POST /v2/a/ go']);
  },
);

test.each([
  [302, 'A2ATransportError'],
  [303, 'A2AAmbiguousSendError'],
])('a send that is redirected with %i is not sent again', async (status, name) => {
  const { url, seen } = await site({ [CARD]: cardWith('/a'), '/a': [status, '/b'], '/b': DONE });
  const error = await failureOf(remoteAt(url).invoke('go'));
  expect([error.name, seen.slice(1)]).toEqual([name, ['POST /a go']]);
  expect(error.message).toContain('--interface-url');
});

test('a 307 leads neither to another origin nor round for ever', async () => {
  const other = await site({ '/': DONE });
  for (const location of [other.url, '/a']) {
    const { url } = await site({ [CARD]: cardWith('/a'), '/a': [307, location] });
    expect((await failureOf(remoteAt(url).invoke('go'))).reason).toBe('REDIRECT');
  }
  expect(other.seen).toEqual([]);
});
