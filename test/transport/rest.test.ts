import { expect, test } from 'vitest';
import { puppet } from '../support/puppet.js';
import { brief, Events, message } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const REPLAY = 'urn:a2a-troupe:stream-replay:v1';
const echo = (turn) => turn.text;
const sending = (fields = {}) => JSON.stringify({ message: message('x', fields) });

async function restServer(agent, options = {}) {
  const server = await startServer(agent, options);
  function rest(route: string, body?: string, more = {}) {
    const [method, path] = route.split(' ');
    return fetch(`${server.url}/rest${path}`, {
      method,
      body,
      headers: { ...server.headers, ...more },
    });
  }
  return { ...server, rest };
}

test.each([
  ['GET /tasks/none', undefined, {}, 404, 'NOT_FOUND', 'TASK_NOT_FOUND'],
  ['GET /tasks/%E0%A4', undefined, {}, 404, 'NOT_FOUND', 'TASK_NOT_FOUND'],
  ['GET /tasks?pageSize=many', undefined, {}, 400, 'INVALID_ARGUMENT', 'INVALID_PARAMS'],
  ['GET /tasks?includeArtifacts=1', undefined, {}, 400, 'INVALID_ARGUMENT', 'INVALID_PARAMS'],
  ['GET /tasks', undefined, { authorization: '' }, 401, 'UNAUTHENTICATED', 'UNAUTHENTICATED'],
  [
    'GET /tasks',
    undefined,
    { 'a2a-version': '' },
    400,
    'FAILED_PRECONDITION',
    'VERSION_NOT_SUPPORTED',
  ],
  ['GET /extendedAgentCard', undefined, {}, 400, 'FAILED_PRECONDITION', 'UNSUPPORTED_OPERATION'],
  [
    'GET /tasks/a/pushNotificationConfigs',
    undefined,
    {},
    400,
    'FAILED_PRECONDITION',
    'PUSH_NOTIFICATION_NOT_SUPPORTED',
  ],
  ['POST /message:send', '{', {}, 400, 'INVALID_ARGUMENT', 'PARSE_ERROR'],
  ['POST /message:send', '[]', {}, 400, 'INVALID_ARGUMENT', 'INVALID_REQUEST'],
  ['POST /message:stream', '', {}, 400, 'INVALID_ARGUMENT', 'INVALID_PARAMS'],
  [
    'POST /message:send',
    '{}',
    { 'content-type': 'text/plain' },
    415,
    'INVALID_ARGUMENT',
    'UNSUPPORTED_MEDIA_TYPE',
  ],
])(
  '%s with %j and %j is a google.rpc.Status of %i',
  async (route, body, more, code, status, reason) => {
    const response = await (await restServer(echo)).rest(route, body, more);
    const { error }: any = await response.json();
    expect([response.status, error.code, error.status]).toEqual([code, code, status]);
    expect(error.details[0]).toMatchObject({ reason, domain: 'a2a-protocol.org' });
  },
);

test('a reused message id is 409, and a full server 429 with Retry-After', async () => {
  const server = await restServer(puppet(), { maxPendingTasks: 1 });
  await server.start('first', { messageId: 'm' });
  expect((await server.rest('POST /message:send', sending({ messageId: 'm' }))).status).toBe(409);
  const full = await server.rest('POST /message:send', sending());
  expect([full.status, full.headers.get('retry-after')]).toEqual([429, '1']);
});

test.each([
  [{}, 'application/json'],
  [{ accept: 'application/a2a+json' }, 'application/a2a+json'],
  [{ 'content-type': 'application/a2a+json' }, 'application/a2a+json'],
])('with %j, results and errors are %s', async (more, type) => {
  const { rest } = await restServer(echo);
  for (const body of [sending(), '{}']) {
    expect((await rest('POST /message:send', body, more)).headers.get('content-type')).toBe(type);
  }
});

test.each(['GET', 'POST'])('%s subscribes, and cancel takes an empty body', async (verb) => {
  const { rest, send } = await restServer((turn) => turn.inputRequired('?'));
  const { id } = await send('x');
  const events = new Events(await rest(`${verb} /tasks/${id}:subscribe`));
  await events.next();
  expect((await rest(`POST /tasks/${id}:cancel`)).status).toBe(200);
  const seen = await events.all();
  expect(seen.map((result) => brief({ result }))).toEqual(['task input_required', 'canceled']);

  expect((await rest(`${verb} /tasks/${id}:subscribe`)).status).toBe(400);
  const after = { 'last-event-id': seen[0].eventId };
  const replay = new Events(await rest(`${verb} /tasks/${id}:subscribe`, undefined, after));
  expect(await replay.all()).toEqual(seen.slice(1));
});

test('the path names the task, whatever the body, the query or a tenant says', async () => {
  const { rest, send } = await restServer((turn) => turn.inputRequired('?'));
  const [{ id }, other] = [await send('x'), await send('y')];
  for (const response of [
    await rest(`GET /tasks/${id}?id=${other.id}`),
    await rest(`GET /acme/tasks/${id}`),
    await rest(`POST /tasks/${id}:cancel`, JSON.stringify({ id: other.id })),
  ]) {
    expect(await response.json()).toMatchObject({ id });
  }
});

test('a response names the extensions that were asked for and are declared', async () => {
  const agent = { description: 'Echoes', extensions: [{ uri: 'urn:own' }], run: echo };
  const { rest, call } = await restServer(agent);
  const asked = { 'a2a-extensions': `urn:unknown,${REPLAY}` };
  const answers = [
    await rest('POST /message:stream', sending({ extensions: ['urn:own'] }), asked),
    await call('ListTasks', {}, asked),
    await rest('GET /tasks'),
  ];
  expect(answers.map(({ headers }) => headers.get('a2a-extensions'))).toEqual([
    `${REPLAY}, urn:own`,
    REPLAY,
    null,
  ]);
});

test('--no-rest leaves the routes out', async () => {
  expect((await (await restServer(echo, { rest: false })).rest('GET /tasks')).status).toBe(404);
});
