/** Peers that bend the specification in what they answer. */
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { IDEMPOTENT_SEND_URI } from '../../machines/protocol/extensions.js';
import { OUTFITTER_KEY, OUTFITTER_URI } from '../../machines/protocol/lineage.js';
import { valuesOf } from '../../runtime/option-kinds.js';
import { CLIENT_OPTIONS } from '../../transport/client/options.js';
import { LIMIT_OPTIONS } from '../../transport/server/options.js';
import { type Asked, scriptedPeer, sdkPeer, STREAMS, taskIn } from '../support/peers.js';
import { failureOf, remoteAt, screen } from '../support/remote.js';
import { startServer } from '../support/server.js';

const said = (text: string) => ({ messageId: text, role: 'ROLE_AGENT', parts: [{ text }] });
const pieces = (...texts: string[]) => texts.map((text) => ({ message: said(text) }));
const PIECES = pieces('Do', ' not', ' deploy');
const update = (state: string, text?: string) => ({
  statusUpdate: { taskId: 't1', status: { ...taskIn(state).status, message: text && said(text) } },
});
const working = { task: taskIn('working') };
const streaming =
  (...events: unknown[]) =>
  (asked: Asked) => (asked.events(...events), asked.response.end());
const body =
  (type: string, text: string, status = 200) =>
  (asked: Asked) =>
    asked.response.writeHead(status, { 'content-type': type }).end(text);
const over = (protocolBinding: string, protocolVersion = '1.0') => ({
  ...STREAMS,
  supportedInterfaces: [{ url: '/rpc', protocolBinding, protocolVersion }],
});

describe('a reply in several messages', () => {
  test.each([
    ['alone', PIECES],
    ["after the caller's own", [{ message: { ...said('go'), role: 'ROLE_USER' } }, ...PIECES]],
    ['after a task', [working, ...PIECES]],
    ['before a bare completed', [working, ...PIECES, update('completed')]],
    ['before the task is first named', [...PIECES, update('completed')]],
    [
      'between statuses',
      [PIECES[0], update('working'), PIECES[1], update('working', 'Thinking'), PIECES[2]],
    ],
    [
      'before a task that has each in its history',
      [...PIECES, { task: { ...taskIn('completed'), history: PIECES.map((one) => one.message) } }],
    ],
  ])('is joined: %s', async (_, events) => {
    const [peer, shown] = [await scriptedPeer(streaming(...events), STREAMS), screen()];
    const { text } = await remoteAt(peer.url).invoke('go', { onEvent: shown.onEvent });
    expect([text, peer.asked.length]).toEqual(['Do not deploy', 1]);
    const heard = shown.events.filter(({ type }) => type === 'message');
    expect(heard.map((event) => event.text).slice(-3)).toEqual(['Do', ' not', ' deploy']);
  });

  test.each([
    [['Do', 'Do not', 'Do not deploy'], 'Do not deploy'],
    [['', 'Do not', 'Do not deploy', 'Do not deploy', ''], 'Do not deploy'],
    [['Do', ' not', ' deploy', 'Do not deploy'], 'Do not deploy'],
    [['', 'ha', 'ha'], 'haha'],
    [['1', '10', ' km'], '110 km'],
  ])('says nothing twice, and drops nothing: %j', async (texts, whole) => {
    const peer = await scriptedPeer(streaming(...pieces(...texts)), STREAMS);
    expect((await remoteAt(peer.url).invoke('go')).text).toBe(whole);
  });

  test('is joined for startTask, from a peer that streams unasked', async () => {
    const peer = await scriptedPeer(streaming(...PIECES));
    const response = await remoteAt(peer.url).startTask('go');
    expect(response).toMatchObject({ message: { parts: [{ text: 'Do not deploy' }] } });
  });

  test("is not a task's answer once its stream has been cut", async () => {
    const peer = await scriptedPeer((asked) => {
      if (asked.method === 'GetTask') return asked.result(taskIn('completed'));
      if (asked.method === 'SubscribeToTask') return asked.error({ code: -32004 });
      asked.events(working, PIECES[0]);
      asked.response.socket!.end();
    }, STREAMS);
    expect((await remoteAt(peer.url).invoke('go')).text).toBe('');
  });

  test('is not the answer if a task with a result follows', async () => {
    const events = [...pieces('One moment'), { task: taskIn('completed', 'done') }];
    const peer = await scriptedPeer(streaming(...events), STREAMS);
    expect((await remoteAt(peer.url).invoke('go')).text).toBe('done');
  });

  test.each<[string, (asked: Asked) => unknown]>([
    ['a cut', (asked) => (asked.events(PIECES[0]), asked.response.socket!.end())],
    ['silence', (asked) => asked.events(PIECES[0], PIECES[1])],
    ['an error', (asked) => (asked.events(PIECES[0]), asked.response.end('{"code":500}'))],
    ['the limit', streaming(...Array(90).fill(PIECES[0]))],
  ])('is no success when %s ends it', async (_, answer) => {
    const peer = await scriptedPeer(answer, STREAMS);
    const remote = remoteAt(peer.url, { requestTimeoutMs: 1500, maxResponseBytes: 4096 });
    const { name, message } = await failureOf(remote.invoke('go'));
    expect([name, peer.asked.length]).toEqual(['A2AAmbiguousSendError', 1]);
    expect(message).toContain('its reply broke off');
  });

  test.each([
    ['one message', (asked: Asked) => asked.events(...pieces('Do not'))],
    [
      '[DONE]',
      (asked: Asked) => (
        asked.events(PIECES[0], PIECES[1]),
        asked.response.write('data: [DONE]\n\n')
      ),
    ],
  ])('is whole after %s, though the stream stays open', async (_, answer) => {
    const peer = await scriptedPeer(answer, STREAMS);
    expect((await remoteAt(peer.url, { requestTimeoutMs: 1500 }).invoke('go')).text).toBe('Do not');
  });
});

describe("the caller's own message, streamed back", () => {
  const echo = ({ params }: Asked) => ({ message: params.message });

  test('is no reply', async () => {
    const peer = await scriptedPeer((asked) => streaming(echo(asked))(asked), STREAMS);
    expect((await failureOf(remoteAt(peer.url).invoke('go'))).name).toBe('A2AAmbiguousSendError');
  });

  test('does not end the wait for one', async () => {
    const peer = await scriptedPeer(async (asked) => {
      asked.events(echo(asked));
      await delay(2000);
      streaming(said('late'))(asked);
    }, STREAMS);
    expect((await remoteAt(peer.url, { requestTimeoutMs: 1500 }).invoke('go')).text).toBe('late');
  });

  test('does not end a task', async () => {
    const peer = await scriptedPeer((asked) => {
      if (asked.method === 'SendStreamingMessage') return streaming(working, echo(asked))(asked);
      asked.result(taskIn('completed', 'done'));
    }, STREAMS);
    expect((await remoteAt(peer.url).invoke('go')).text).toBe('done');
  });

  test("is told from a reply that only has the caller's role", async () => {
    const peer = await scriptedPeer(streaming({ ...said('ok'), role: 'ROLE_USER' }), STREAMS);
    expect((await remoteAt(peer.url).invoke('go')).text).toBe('ok');
  });
});

describe.each([true, false])('what an agent says while it works, streaming %s', (streams) => {
  test.each(['1.0', '0.3'] as const)(
    'is its answer if it gives no other: SDK %s',
    async (version) => {
      const { url } = await sdkPeer({ version, binding: 'JSONRPC', streaming: true }, (turn) => {
        turn.say('Thinking');
        turn.say('42');
        turn.end('completed');
      });
      expect((await remoteAt(url, { streaming: streams }).invoke('go')).text).toBe('42');
    },
  );

  test('is its answer even if it keeps no history', async () => {
    const polls = [{ ...taskIn('working'), status: update('working', '42').statusUpdate.status }];
    const peer = await scriptedPeer((asked) => {
      if (asked.method === 'GetTask') return asked.result(polls.shift() ?? taskIn('completed'));
      if (asked.method === 'SendMessage') return asked.result(working);
      streaming(working, update('working', '42'), update('completed'))(asked);
    }, STREAMS);
    expect((await remoteAt(peer.url, { streaming: streams }).invoke('go')).text).toBe('42');
  });

  test("is never a Troupe agent's answer", async () => {
    const { url } = await startServer(async (turn) => (turn.progress('Thinking'), delay(50)));
    expect((await remoteAt(url, { streaming: streams }).invoke('go')).text).toBe('');
  });
});

test('the question that was answered is not taken for the result', async () => {
  const paused = { ...taskIn('input_required'), history: [said('Sure?')] };
  const peer = await scriptedPeer(
    (asked) =>
      asked.method === 'GetTask' ? asked.result(paused) : streaming(update('completed'))(asked),
    STREAMS,
  );
  expect((await remoteAt(peer.url).continueTask('t1', 'yes')).text).toBe('');
});

const REFUSAL = {
  code: 400,
  message: 'no such context',
  details: [{ reason: 'INVALID_ARGUMENT' }],
};

test.each([
  ['on one line', JSON.stringify(REFUSAL)],
  ['on several', JSON.stringify({ error: REFUSAL }, null, 2)],
  ['after a comment', `: ping\n\n${JSON.stringify(REFUSAL)}\n`],
  ['of JSON-RPC', '{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"no such context"}}'],
])('a bare refusal %s, in an event stream, is a refusal in its own words', async (_, text) => {
  const peer = await scriptedPeer(body('text/event-stream', text), STREAMS);
  const { name, message } = await failureOf(remoteAt(peer.url).invoke('go'));
  expect([name, peer.asked.length]).toEqual(['A2ATransportError', 1]);
  expect(message).toContain('no such context');
});

test.each(['application/x-ndjson', 'application/jsonl; charset=utf-8', 'text/event-stream'])(
  'one JSON event a line is read as it comes, as %s',
  async (type) => {
    const shown = screen();
    const peer = await scriptedPeer(async ({ response }) => {
      response.writeHead(200, { 'content-type': type }).write(`${JSON.stringify(working)}\r\n\n`);
      await expect.poll(() => shown.events).not.toEqual([]);
      response.end(JSON.stringify({ result: update('completed', 'a: b') }));
    }, STREAMS);
    const { text } = await remoteAt(peer.url).invoke('go', { onEvent: shown.onEvent });
    expect([text, peer.asked.length]).toEqual(['a: b', 1]);
  },
);

describe('a peer that claims streaming and refuses it', () => {
  const isStream = ({ headers }: Asked) => headers.accept === 'text/event-stream';

  test.each<[string, string, (asked: Asked) => unknown]>([
    ['-32004', 'JSONRPC', (asked) => asked.error({ code: -32004 })],
    ['-32601', 'JSONRPC', (asked) => asked.error({ code: -32601 })],
    ['-32004 as an event', 'JSONRPC', body('text/event-stream', 'data: {"error":{"code":-32004}}')],
    ['404', 'HTTP+JSON', body('text/html', '<p>Cannot POST', 404)],
    ['405', 'HTTP+JSON', body('application/json', '{}', 405)],
    ['501', 'HTTP+JSON', body('application/json', '{"message":"No streaming"}', 501)],
  ])('with %s is sent the message plainly', async (_, binding, refuse) => {
    const answers = [working, taskIn('completed', 'done')];
    const peer = await scriptedPeer(
      (asked) => (isStream(asked) ? refuse(asked) : asked.result(answers.shift())),
      over(binding),
    );
    expect((await remoteAt(peer.url).invoke('go')).text).toBe('done');
    expect(peer.asked.map(isStream)).toEqual([true, false, false]);
    const [first, second] = peer.asked.map((asked: any) => asked.params ?? asked);
    expect(second).toMatchObject({
      message: first.message,
      configuration: { returnImmediately: true },
    });
  });

  test.each([
    ['a 404 that it passes on', 'data: {"error":{"code":404}}', 'A2ATransportError'],
    [
      '-32004 after its own progress',
      'event: progress\ndata: deploying\n\ndata: {"error":{"code":-32004}}',
      'A2AAmbiguousSendError',
    ],
  ])('is not one that streams %s', async (_, text, name) => {
    const peer = await scriptedPeer(body('text/event-stream', text), STREAMS);
    const error = await failureOf(remoteAt(peer.url).invoke('go'));
    expect([error.name, peer.asked.length]).toEqual([name, 1]);
  });

  test('is believed when it refuses the plain send too', async () => {
    const peer = await scriptedPeer((asked) => asked.error({ code: -32004 }, 500), STREAMS);
    expect((await failureOf(remoteAt(peer.url).invoke('go'))).reason).toBe('UNSUPPORTED_OPERATION');
    expect(peer.methods()).toEqual(['SendStreamingMessage', 'SendMessage']);
  });

  test('is not sent an answer again once its question has changed', async () => {
    const asking = (text: string) => ({ id: 't1', ...update('input_required', text).statusUpdate });
    const reads = [asking('Read it?'), asking('Delete it?')];
    const peer = await scriptedPeer(
      (asked) => (isStream(asked) ? asked.error({ code: -32004 }) : asked.result(reads.shift())),
      STREAMS,
    );
    const { reason } = await failureOf(remoteAt(peer.url).continueTask('t1', 'yes'));
    expect([reason, peer.methods().includes('SendMessage')]).toEqual(['TASK_MOVED_ON', false]);
  });
});

test('with streaming off, a task is sent and watched without a stream', async () => {
  const answers = [working, taskIn('completed'), taskIn('working'), taskIn('completed', 'done')];
  const peer = await scriptedPeer(
    (asked) => asked.result(answers.shift() ?? taskIn('completed')),
    STREAMS,
  );
  const remote = remoteAt(peer.url, { streaming: false });
  await remote.invoke('go');
  await remote.watchTask('t1');
  expect(new Set(peer.methods())).toEqual(new Set(['SendMessage', 'GetTask']));
});

test('a 0.3 configuration always lists output modes', async () => {
  const peer = await scriptedPeer((asked) => asked.result(said('ok')), over('JSONRPC', '0.3'));
  await remoteAt(peer.url).invoke('go');
  await remoteAt(peer.url).invoke('go', { acceptedOutputModes: ['image/png'] });
  const modes = peer.asked.map(({ params }) => params.configuration.acceptedOutputModes);
  expect(modes).toEqual([[], ['image/png']]);
});

test("an answer carries its task's context", async () => {
  const peer = await scriptedPeer((asked) =>
    asked.result(taskIn(asked.method === 'GetTask' ? 'input_required' : 'completed')),
  );
  await remoteAt(peer.url).continueTask('t1', 'yes');
  expect(peer.asked[1]!.params.message).toMatchObject({ taskId: 't1', contextId: 'c1' });
});

describe('a first answer that takes longer than a request may', () => {
  const slow = (answer: (asked: Asked) => unknown) => async (asked: Asked) => {
    if (asked.method === 'SendStreamingMessage') asked.events();
    await delay(2500);
    answer(asked);
  };

  test.each([
    ['plain', (asked: Asked) => asked.result(said('late')), {}],
    ['streamed', streaming(said('late')), STREAMS],
  ])('is waited for: %s', async (_, answer, card) => {
    const peer = await scriptedPeer(slow(answer), card);
    expect((await remoteAt(peer.url, { requestTimeoutMs: 1500 }).invoke('go')).text).toBe('late');
  });

  test('is not waited for once its status is a refusal', async () => {
    const peer = await scriptedPeer(({ response }) => response.writeHead(400).write('{'));
    const error = await failureOf(remoteAt(peer.url, { requestTimeoutMs: 1500 }).invoke('go'));
    expect(error).toMatchObject({ name: 'A2ATransportError', status: 400 });
  });

  test('is given up where the message can be sent again', async () => {
    const capabilities = { extensions: [{ uri: IDEMPOTENT_SEND_URI }] };
    const peer = await scriptedPeer(() => {}, { capabilities });
    const error = await failureOf(remoteAt(peer.url, { requestTimeoutMs: 1500 }).invoke('go'));
    expect(error.message).toContain('no answer in 1500 ms');
  });
});

describe('a 404', () => {
  const KONG = body('application/json', '{"message":"no Route matched"}', 404);
  const NGINX = body('text/html', '<h1>Not Found</h1>', 404);
  const inTurn = (answers: ((asked: Asked) => unknown)[]) => (asked: Asked) =>
    answers.shift()!(asked);
  const task = (state: string) => (asked: Asked) => asked.result(taskIn(state, 'done'));
  const polled = { streaming: false, retries: 0 };

  test.each([
    ['JSONRPC', [KONG, NGINX, task('completed')]],
    ['HTTP+JSON', [NGINX, task('working'), KONG, task('completed')]],
  ])('from a gateway is waited out by a watch over %s', async (binding, answers) => {
    const peer = await scriptedPeer(inTurn(answers), over(binding));
    expect((await remoteAt(peer.url, polled).watchTask('t1')).text).toBe('done');
  });

  test.each([
    ['JSONRPC', '{"error":{"code":-32001}}'],
    ['HTTP+JSON', '{"error":{"code":404,"details":[{"reason":"TASK_NOT_FOUND"}]}}'],
    ['HTTP+JSON', '{"message":"Task not found"}'],
    ['HTTP+JSON', '{"detail":"Task with id t1 does not exist"}'],
    ['JSONRPC', '{"detail":"Unknown task t1"}'],
  ])('from the agent ends a watch over %s: %s', async (binding, text) => {
    const answers = [task('working'), body('application/json', text, 404)];
    const peer = await scriptedPeer(inTurn(answers), over(binding));
    expect((await failureOf(remoteAt(peer.url, polled).watchTask('t1'))).reason).toBe(
      'TASK_NOT_FOUND',
    );
  });

  test('for an id that HTTP+JSON never knew ends a watch', async () => {
    const peer = await scriptedPeer(KONG, over('HTTP+JSON'));
    expect((await failureOf(remoteAt(peer.url).watchTask('typo'))).status).toBe(404);
  });

  test('for a send is a refusal, which only resend tries again', async () => {
    const peer = await scriptedPeer(inTurn([NGINX, NGINX, task('completed')]), STREAMS);
    expect((await failureOf(remoteAt(peer.url).invoke('go'))).name).toBe('A2ATransportError');
    expect((await remoteAt(peer.url, { resend: true }).invoke('go')).text).toBe('done');
    expect(peer.methods()).toEqual(Array(3).fill('SendStreamingMessage'));
  });
});

describe('a retry at a peer that takes a lineage and stores none', () => {
  async function forgetful(stored = {}) {
    const history = [{ messageId: 'own', role: 'ROLE_USER', parts: [{ text: 'go' }], ...stored }];
    const peer = await scriptedPeer((asked) => asked.result({ ...taskIn('completed'), history }), {
      capabilities: { extensions: [{ uri: OUTFITTER_URI }] },
    });
    return { ...peer, lineage: () => peer.asked.at(-1)!.params.message.metadata[OUTFITTER_KEY] };
  }

  test.each([{ ticketRunId: 'r1' }, undefined])(
    'keeps what this client sent: %j',
    async (lineage) => {
      const peer = await forgetful();
      const remote = remoteAt(peer.url);
      await remote.invoke('go', { lineage });
      await remote.retryTask('t1');
      expect(peer.lineage()).toEqual({
        ...lineage,
        retryOf: expect.objectContaining({ taskId: 't1' }),
      });
    },
  );

  test('from another client sends nothing until it is given one', async () => {
    const peer = await forgetful();
    await expect(remoteAt(peer.url).retryTask('t1')).rejects.toThrow(
      'its ticket run would be lost',
    );
    expect(peer.methods()).toEqual(['GetTask']);
    for (const lineage of [{ ticketRunId: 'r1' }, {}]) {
      await remoteAt(peer.url).retryTask('t1', { lineage });
      expect(peer.lineage()).toEqual({ ...lineage, retryOf: expect.anything() });
    }
  });

  test('finds it in the first message', async () => {
    const peer = await forgetful({ metadata: { [OUTFITTER_KEY]: { ticketRunId: 'r1' } } });
    await remoteAt(peer.url).retryTask('t1');
    expect(peer.lineage().ticketRunId).toBe('r1');
  });
});

test('by default a client reads the largest task that a server keeps, on a page with others', () => {
  const { maxTaskBytes } = valuesOf(LIMIT_OPTIONS, {});
  // A task's last message is in its status and in its history.
  const largestPage = 16 * 2 ** 20 + 2 * maxTaskBytes;
  expect(valuesOf(CLIENT_OPTIONS, {}).maxResponseBytes).toBeGreaterThan(largestPage);
});
