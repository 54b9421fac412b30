import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { brief } from './rpc.js';

/** A webhook receiver on loopback. `answer` gives a status, or `hang` for no answer at all. */
export async function startReceiver() {
  const receiver = {
    url: '',
    port: 0,
    answer: (_attempt): number | 'hang' | Promise<number> => 204,
    connections: 0,
    attempts: [] as any[],
    accepted: [] as any[],
    heard: () => receiver.accepted.map(({ body }) => brief({ result: body })),
    hears: (wanted: string) => expect.poll(receiver.heard).toContain(wanted),
  };
  const server = createServer((request, response) => {
    void text(request).then(async (body) => {
      const attempt = { path: request.url, headers: request.headers, body: JSON.parse(body) };
      receiver.attempts.push(attempt);
      const status = await receiver.answer(attempt);
      if (status === 'hang') return;
      if (status < 300) receiver.accepted.push(attempt);
      response.writeHead(status, { location: '/elsewhere' }).end();
    });
  });
  server.on('connection', () => receiver.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections(), void server.close()));
  receiver.port = (server.address() as any).port;
  receiver.url = `http://127.0.0.1:${receiver.port}/hook?key=in-the-url`;
  return receiver;
}
