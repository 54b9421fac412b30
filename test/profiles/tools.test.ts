import { once } from 'node:events';
import { tool as sdkTool } from 'ai';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { defineTool } from '../../index.js';
import { damageWhileServed, newStateDir } from '../support/files.js';
import { call, calls, lastSaid, notingTool, serveProfile } from '../support/model.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';

describe('tools', () => {
  test('a tool may have a Zod schema or a JSON Schema, or come from the AI SDK', async () => {
    const tools = {
      year: defineTool({
        inputSchema: z.object({ day: z.string().transform((day) => new Date(day)) }),
        execute: ({ day }, { turn }) => `${day.getUTCFullYear()} for ${turn.principal.slice(0, 4)}`,
      }),
      nothing: defineTool({ inputSchema: { type: 'object' }, execute() {} }),
      count: sdkTool({
        inputSchema: z.object({}),
        async *execute() {
          yield* [1, 2, 3];
        },
      }),
    };
    const wanted = calls(['year', { day: '2020-05-05' }], ['nothing', {}], ['count', {}]);
    const server = await serveProfile({ tools }, [wanted, 'ok']);
    await server.send('go');
    expect(server.model.sent().slice(2)).toEqual(['tool: 2020 for key:', 'tool: null', 'tool: 3']);
  });

  test('a bad call or a tool that throws is told to the model, and arguments that do not fit never run', async () => {
    const { tool, ran } = notingTool();
    const tools = {
      plain: { ...tool, inputSchema: { type: 'object', required: ['path'] } },
      typed: { ...tool, inputSchema: z.object({ n: z.number() }) },
      broken: notingTool(() => Promise.reject(new Error('no such row'))).tool,
    };
    const wanted = calls(['plain', {}], ['typed', { n: 'x' }], ['broken', {}], ['absent', {}]);
    const server = await serveProfile({ tools, approve: ['typed'] }, [wanted, 'Sorry.']);
    expect(resultText(await server.send('go'))).toBe('Sorry.');
    expect(server.model.sent().slice(2)).toEqual(
      ["required property 'path'", 'expected number', 'no such row', 'absent'].map((words) =>
        expect.stringContaining(words),
      ),
    );
    expect(ran).toEqual([]);
  });

  test('remarks on the way are streamed, and the result is the answer alone', async () => {
    const replies = [{ content: 'Let me see.', ...call('act') }, 'Done.'];
    const server = await serveProfile({ tools: { act: notingTool().tool } }, replies);
    const events = await (await server.stream('go')).all();
    expect(JSON.stringify(events)).toMatch(/Let me s.*Calling act/);
    expect(resultText(await server.get(events[0].result.task.id))).toBe('Done.');
  });

  test('the step limit fails the task, without running calls that the model would never hear of', async () => {
    const { tool, ran } = notingTool();
    const replies = [1, 2, 3, 4].map((n) => call('act', { n }));
    const task = await (
      await serveProfile({ tools: { act: tool }, maxSteps: 3 }, replies)
    ).send('go');
    expect([stateOf(task), statusText(task)]).toEqual([
      'failed',
      expect.stringContaining('max_steps (3)'),
    ]);
    expect(ran).toEqual([{ n: 1 }, { n: 2 }]);
  });

  test('cancel aborts a running tool, and the model is not called again', async () => {
    const { tool, ran } = notingTool((_input, { abortSignal }) => once(abortSignal, 'abort'));
    const server = await serveProfile({ tools: { wait: tool }, history: true }, [
      call('wait'),
      'ok',
    ]);
    const { id } = await server.start('first', { contextId: 'c' });
    await expect.poll(() => ran.length).toBe(1);
    await server.cancel(id);
    expect(resultText(await server.send('second', { contextId: 'c' }))).toBe('ok');
    expect(server.model.sent()).toEqual(['user: second']);
  });

  test("a file in the caller's answer reaches the model", async () => {
    const server = await serveProfile({ ask: true }, [
      call('ask_caller', { question: 'Log?' }),
      'ok',
    ]);
    const { id: taskId } = await server.send('go');
    const parts = [{ text: 'Here' }, { raw: btoa('disk full'), mediaType: 'text/plain' }];
    await server.send('', { taskId, parts });
    expect(server.model.sent().slice(-2)).toEqual([
      expect.stringMatching(/^tool: Here/),
      expect.stringMatching(/^user: .*disk full$/s),
    ]);
  });

  test('with ask, the model can put a question to its caller', async () => {
    const server = await serveProfile({ ask: true }, [
      call('ask_caller', { question: 'Where?' }),
      'ok',
    ]);
    const paused = await server.send('Book it');
    expect([stateOf(paused), statusText(paused)]).toEqual(['input_required', 'Where?']);
    await server.send('Oslo', { taskId: paused.id });
    expect(server.model.sent().at(-1)).toBe('tool: Oslo');
  });
});

describe('approval', () => {
  async function paused(replies: any[], fields = {}) {
    const { tool, ran } = notingTool();
    const profile = {
      tools: { drop: tool, look: tool },
      approve: ['drop'],
      history: true,
      ...fields,
    };
    const server = await serveProfile(profile, replies);
    const task = await server.send('Tidy up', { contextId: 'c' });
    const answer = (text: string, more = {}) => server.send(text, { taskId: task.id, ...more });
    return { ...server, ran, task, answer };
  }

  test('the pause shows the call; anything but yes or no asks again; yes runs exactly it', async () => {
    const { task, answer, ran, model } = await paused([
      call('drop', { table: 'a\u202eb' }),
      'Gone.',
    ]);
    expect(stateOf(task)).toBe('input_required');
    expect(statusText(task)).toMatch(/drop.*"table": "a\\u202eb"/s);
    expect(task.status.message.parts[1].data).toMatchObject({
      tool: 'drop',
      arguments: { table: 'a\u202eb' },
    });
    for (const unclear of ['maybe', 'yes, but another table', 'not yes']) {
      expect((await answer(unclear)).status.message.parts).toEqual(task.status.message.parts);
    }
    expect([ran, model.requests.length]).toEqual([[], 1]);
    expect(resultText(await answer(' Yes\n'))).toBe('Gone.');
    expect(ran).toEqual([{ table: 'a\u202eb' }]);
    expect(model.sent().join()).not.toMatch(/maybe|yes/i);
  });

  test('each call needs its own answer, and an answer by id fits no other call', async () => {
    const wanted = calls(['drop', { n: 1 }], ['look', { n: 2 }], ['drop', { n: 3 }]);
    const { task, answer, ran, model } = await paused([wanted, 'ok']);
    const yesToFirst = {
      parts: [{ data: { approved: true, id: task.status.message.parts[1].data.id } }],
    };
    expect(statusText(await answer('', yesToFirst))).toContain('"n": 3');
    expect(stateOf(await answer('', yesToFirst))).toBe('input_required');
    expect(stateOf(await answer('no'))).toBe('completed');
    expect(ran).toEqual([{ n: 2 }, { n: 1 }]);
    expect(model.sent().slice(2)).toEqual([
      'tool: done',
      'tool: done',
      expect.stringContaining('denied'),
    ]);
  });

  test('two answers of yes at once run the call once', async () => {
    const { task, trySend, ran } = await paused([call('drop'), 'ok']);
    const answers = await Promise.all([1, 2].map(() => trySend('yes', { taskId: task.id })));
    expect([answers.filter(({ error }) => error).length, ran.length]).toEqual([1, 1]);
  });

  test('another task in between sees no open call, and the history has both once they complete', async () => {
    const { answer, send, model } = await paused([call('drop'), 'Noon.', 'Gone.', 'ok']);
    await send('The time?', { contextId: 'c' });
    expect(model.sent()).toEqual(['user: The time?']);
    await answer('yes');
    await send('Thanks', { contextId: 'c' });
    expect(model.sent()).toEqual([
      'user: The time?',
      'assistant: Noon.',
      'user: Tidy up',
      'assistant: drop({})',
      'tool: done',
      'assistant: Gone.',
      'user: Thanks',
    ]);
  });

  test('a canceled pause runs nothing and leaves no dangling call', async () => {
    const { task, cancel, send, model, ran } = await paused([call('drop'), 'ok']);
    await cancel(task.id);
    await send('Hello', { contextId: 'c' });
    expect([model.sent(), ran]).toEqual([['user: Hello'], []]);
  });

  test("a tool's own needsApproval is honoured", async () => {
    const pay = { ...notingTool().tool, needsApproval: ({ sum }) => sum > 10 };
    const { task } = await paused([call('pay', { sum: 1 }), call('pay', { sum: 99 })], {
      tools: { pay },
      approve: [],
    });
    expect(statusText(task)).toContain('"sum": 99');
  });
});

describe('large results', () => {
  const rows = Array.from({ length: 9000 }, (_, n) => ({
    n,
    note: n === 7777 ? 'a rare walrus' : 'plain',
  }));
  const tools = { dump: notingTool(({ size }) => (size ? 'é'.repeat(size / 2) : { rows })).tool };
  const referenceIn = (request) => JSON.parse(lastSaid(request)).artifact;

  test('a result of 100,000 bytes goes to the model, and a larger one is stored', async () => {
    const server = await serveProfile({ tools }, [
      call('dump', { size: 100_000 }),
      call('dump', { size: 100_002 }),
      'ok',
    ]);
    await server.send('go');
    expect(lastSaid(server.model.requests[1])).toHaveLength(50_000);
    expect(JSON.parse(lastSaid(server.model.requests[2]))).toMatchObject({
      artifact: { bytes: 100_002, mediaType: 'text/plain' },
      preview: 'é'.repeat(1000),
    });
  });

  test('the model reads, searches, queries and releases it in a later task, after a restart', async () => {
    const [profile, options] = [{ tools, history: true }, { stateDir: newStateDir() }];
    const first = await serveProfile(profile, [call('dump'), 'Stored.'], options);
    await first.send('go', { contextId: 'c' });
    await first.close();
    const { id } = referenceIn(first.model.requests[1]);

    const replies = [
      calls(
        ['read_artifact', { id, offset: 2, length: 4 }],
        ['read_artifact', { id, pointer: '/rows/7777/note' }],
        ['read_artifact', { id, search: 'walrus' }],
        ['query_artifact', { id, query: 'Walrus sightings', limit: 1 }],
      ),
      call('release_artifact', { id }),
      call('read_artifact', { id }),
      'ok',
    ];
    const server = await serveProfile(profile, replies, options);
    await server.send('Find the walrus', { contextId: 'c' });
    const [piece, pointed, searched, ranked] = server.model.requests[1].messages
      .slice(-4)
      .map(({ content }) => JSON.parse(content));
    expect([piece.text, pointed.text]).toEqual(['rows', 'a rare walrus']);
    expect([searched.matches[0].text, ranked[0].text]).toEqual(
      Array(2).fill(expect.stringContaining('7777')),
    );
    expect(server.model.sent().at(-1)).toContain('was released');
    expect(JSON.stringify(server.model.requests.at(-1)).length).toBeLessThan(10_000);
  });

  test('bytes are always stored', async () => {
    const read = (request) => call('read_artifact', { id: referenceIn(request).id });
    const server = await serveProfile(
      { tools: { shot: notingTool(() => Buffer.from('abc')).tool } },
      [call('shot'), read, 'ok'],
    );
    await server.send('go');
    expect(server.model.sent().at(-1)).toContain(btoa('abc'));
  });

  test('over quota, the model hears that the tool ran and what it can release', async () => {
    const server = await serveProfile({ tools }, [call('dump'), call('dump'), 'ok'], {
      maxSessionArtifacts: 1,
    });
    await server.send('go');
    const { id } = referenceIn(server.model.requests[1]);
    expect(server.model.sent().at(-1)).toMatch(
      new RegExp(`tool ran.*--max-session-artifacts.*${id}`),
    );
  });

  test('a damaged payload fails the task; the model gets no chance to answer without it', async () => {
    const stateDir = newStateDir();
    const profile = { tools: { dump: notingTool(() => 'a'.repeat(150_000)).tool } };
    const server = await serveProfile(profile, [call('dump'), 'Stored.'], { stateDir });
    await server.send('go', { contextId: 'c' });
    damageWhileServed(stateDir, 'YWFhYWFh', 'YWFhYWFi');

    const { id } = referenceIn(server.model.requests[1]);
    server.model.replies.push(call('read_artifact', { id }), 'A guess');
    const task = await server.send('Read it', { contextId: 'c' });
    expect([stateOf(task), statusText(task)]).toEqual([
      'failed',
      expect.stringContaining('damaged'),
    ]);
    expect(server.model.requests).toHaveLength(3);
  });
});
