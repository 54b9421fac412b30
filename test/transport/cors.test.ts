import { expect, test } from 'vitest';
import { startServer } from '../support/server.js';

const PAGE = 'https://app.test';
const OPEN = { auth: undefined, allowUnauthenticated: true };
const allowed = ({ headers }) => headers.get('access-control-allow-origin');

const preflight = (url: string, origin: string) =>
  fetch(url, {
    method: 'OPTIONS',
    headers: {
      origin,
      'access-control-request-method': 'POST',
      'access-control-request-headers': 'authorization,a2a-version',
    },
  });

test('a named origin passes preflight without a credential, on every A2A route', async () => {
  const { url } = await startServer(() => '', { corsOrigin: ['https://APP.test/'] });
  for (const path of ['/a2a', '/.well-known/agent-card.json', '/rest/tasks/a:cancel']) {
    const response = await preflight(url + path, PAGE);
    expect([response.status, allowed(response)]).toEqual([204, PAGE]);
    expect(response.headers.get('access-control-allow-headers')).toBe('authorization,a2a-version');
    expect(allowed(await preflight(url + path, 'https://other.test'))).toBeNull();
  }
});

test('the page can read results, streams and refusals', async () => {
  const server = await startServer(() => '', { corsOrigin: [PAGE] });
  const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'x' }] };
  const body = JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'SendStreamingMessage',
    params: { message },
  });
  const answers = [
    await server.call('ListTasks', {}, { origin: PAGE }),
    await server.post(body, { origin: PAGE }),
    await server.call('ListTasks', {}, { origin: PAGE, authorization: '' }),
  ];
  expect(answers.map((answer) => `${answer.status} ${allowed(answer)}`)).toEqual([
    `200 ${PAGE}`,
    `200 ${PAGE}`,
    `401 ${PAGE}`,
  ]);
  expect(answers[0].headers.get('access-control-expose-headers')).toContain('A2A-Extensions');
});

test.each([
  [undefined, null],
  [['*'], '*'],
])('with corsOrigin %j, any page is told %s', async (corsOrigin, told) => {
  const { url } = await startServer(() => '', { corsOrigin });
  expect(allowed(await preflight(`${url}/a2a`, PAGE))).toBe(told);
});

test('a server without a credential admits the named origins, and never all', async () => {
  const { call } = await startServer(() => '', { ...OPEN, corsOrigin: [PAGE] });
  expect((await call('ListTasks', {}, { origin: PAGE })).status).toBe(200);
  expect((await call('ListTasks', {}, { origin: 'https://other.test' })).status).toBe(403);
  await expect(startServer(() => '', { ...OPEN, corsOrigin: ['*'] })).rejects.toThrow(
    'every web page',
  );
});

test.each(['app.test', 'https://app.test/page', 'https://*.app.test'])(
  '%s is no origin',
  async (origin) => {
    await expect(startServer(() => '', { corsOrigin: [origin] })).rejects.toThrow(
      'an origin such as',
    );
  },
);
