/** A provider that is scripted down to its bytes, for what the stock mock cannot say or show. */
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';
import { defineProfile } from '../../index.js';

type WireReply = { events: object[] } | { status: number; body: unknown };

export const refusal = (body: unknown, status = 400): WireReply => ({ status, body });

/** A stream of Chat Completions. */
export function chat(delta: string | object, finish_reason = 'stop', usage?: object): WireReply {
  const first = { delta: typeof delta === 'string' ? { content: delta } : delta };
  return { events: [{ choices: [first] }, { choices: [{ delta: {}, finish_reason }], usage }] };
}

export const chatCall = (name: string, more = {}) => ({
  tool_calls: [{ index: 0, id: 'c1', function: { name, arguments: '{}' }, ...more }],
});

/** A stream of Anthropic's Messages. A block is text, `{ signature }` of thinking, or `{ tool }`. */
export function claude(blocks: any[], stop_reason = 'end_turn', usage = {}): WireReply {
  const events = blocks.flatMap((block, index) => {
    const [content_block, delta] = block.signature
      ? [
          { type: 'thinking', thinking: '' },
          { type: 'signature_delta', ...block },
        ]
      : block.tool
        ? [
            { type: 'tool_use', id: 't1', name: block.tool, input: {} },
            { type: 'input_json_delta', partial_json: '{}' },
          ]
        : [
            { type: 'text', text: '' },
            { type: 'text_delta', text: block },
          ];
    return [
      { type: 'content_block_start', index, content_block },
      { type: 'content_block_delta', index, delta },
      { type: 'content_block_stop', index },
    ];
  });
  return {
    events: [
      { type: 'message_start', message: { id: 'm', usage: { input_tokens: 1, ...usage } } },
      ...events,
      { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 1 } },
      { type: 'message_stop' },
    ],
  };
}

/** Gives these replies in order, or whatever the function makes of each request. */
export async function startWireModel(script: WireReply[] | ((request: any) => WireReply)) {
  const requests: any[] = [];
  const respond = (request: unknown, response: ServerResponse) => {
    requests.push(request);
    const reply = Array.isArray(script) ? script.shift()! : script(request);
    if ('events' in reply) {
      response.writeHead(200, { 'content-type': 'text/event-stream' });
      response.end(reply.events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''));
    } else {
      const { status, body } = reply;
      response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
    }
  };
  const server = createServer(
    (request, response) => void json(request).then((body) => respond(body, response)),
  ).listen(0, '127.0.0.1');
  await once(server, 'listening');
  vi.stubEnv('WIRE_KEY', 'sk-wire-private');
  onTestFinished(() => (vi.unstubAllEnvs(), server.close().closeAllConnections()));
  const baseUrl = `http://127.0.0.1:${(server.address() as any).port}`;
  const usual = { description: 'd', model: 'openai-compatible:m', apiKeyEnv: 'WIRE_KEY', baseUrl };
  return { requests, profile: (fields = {}) => defineProfile({ ...usual, ...fields }) };
}
