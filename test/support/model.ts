import { LLMock } from '@copilotkit/aimock';
import { onTestFinished } from 'vitest';
import { defineProfile, type ServeOptions } from '../../index.js';
import { startServer } from './server.js';

let callNumber = 0;

/** A reply that calls tools, each given as its name and its arguments. */
export const calls = (...wanted: [string, unknown][]) => ({
  toolCalls: wanted.map(([name, input]) => ({
    id: `call_${++callNumber}`,
    name,
    arguments: typeof input === 'string' ? input : JSON.stringify(input),
  })),
});
export const call = (name: string, input: unknown = {}) => calls([name, input]);

/** A message in a line: `user: hi`, `assistant: add({"a":1})`, `tool: 3`. */
export function lineOf({ role, content, tool_calls: called = [] }: any): string {
  const said = Array.isArray(content) ? content.map(({ text }) => text).join('') : (content ?? '');
  return `${role}: ${said}${called.map(({ function: f }) => `${f.name}(${f.arguments})`).join(' ')}`;
}

/** What the last message of a request says, such as the latest tool result. */
export const lastSaid = (request): string => request.messages.at(-1).content;

/** A reply that answers the question which a subagent has just asked. */
export const answerWith = (answer: string) => (request) =>
  call('answer_subagent', { question_id: JSON.parse(lastSaid(request)).question_id, answer });

type Reply = string | object | ((request: any) => unknown);

/** A loopback server that speaks the providers' wire formats, and gives these replies in order. */
export async function startModel(replies: Reply[] = [], how = {}) {
  const mock = new LLMock({ port: 0, host: '127.0.0.1', chunkSize: 8 });
  const requests: any[] = [];
  const respond = async (request) => {
    requests.push(structuredClone(request));
    const next = replies.shift() ?? { error: { message: 'no reply is scripted' }, status: 400 };
    const reply: any = typeof next === 'function' ? await next(request) : next;
    return typeof reply === 'string' ? { content: reply } : reply;
  };
  mock.addFixture({ match: { predicate: () => true }, response: respond, ...how });
  const baseUrl = `${await mock.start()}/v1`;
  onTestFinished(() => mock.stop());
  return {
    mock,
    baseUrl,
    requests,
    replies,
    /** The messages of a request, by default the last. */
    sent: (at = -1): string[] => requests.at(at).messages.map(lineOf),
    toolNames: (at = -1): string[] => (requests.at(at).tools ?? []).map((t) => t.function.name),
    profile: (fields = {}) =>
      defineProfile({
        description: 'A test profile',
        model: 'openai-compatible:m',
        baseUrl,
        ...fields,
      }),
  };
}

export async function serveProfile(fields: object, replies: Reply[], options?: ServeOptions) {
  const model = await startModel(replies);
  return { model, ...(await startServer(model.profile(fields), options)) };
}

/** A tool that notes the arguments of each call. */
export function notingTool(result: (input: any, context: any) => unknown = () => 'done') {
  const ran: unknown[] = [];
  const execute = (input, context) => (ran.push(input), result(input, context));
  return { ran, tool: { description: 'Does it', inputSchema: { type: 'object' }, execute } };
}
