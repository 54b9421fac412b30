import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { BINDINGS, officialClient } from '../support/official-clients.js';
import { message, resultText } from '../support/rpc.js';

const WAITS_ONCE = `export default {
  description: 'Measures a file, unless it is to wait',
  run: ({ message: { parts }, signal }) =>
    parts[0].raw?.length.toString() ?? new Promise((end) => signal.addEventListener('abort', () => end())),
}`;

/** Each way of waiting for a task. It resolves with the result, where the caller is told of one. */
const WAYS = {
  blocking: async (client, sent) => resultText((await client.send({ message: sent })).task),
  async streaming(client, sent) {
    for await (const { artifactUpdate } of client.stream({ message: sent })) {
      if (artifactUpdate) return artifactUpdate.artifact.parts[0].text;
    }
  },
};

test.each([
  { binding: 'JSONRPC' as const, way: 'blocking', bytes: 11e6, count: 18, heap: 256 },
  // These are small enough to be in the event that opens a stream.
  ...BINDINGS.flatMap((binding) =>
    Object.keys(WAYS).map((way) => ({ binding, way, bytes: 1.5e6, count: 40, heap: 80 })),
  ),
])(
  '$count $way sends of $bytes bytes over $binding wait on disk, under a heap of $heap MB',
  async ({ binding, way, bytes, count, heap }) => {
    const server = await troupeServe(['agent.mjs', '--state-dir', 'state', '--grpc-port', '0'], {
      cwd: folder({ 'agent.mjs': WAITS_ONCE }),
      env: { NODE_OPTIONS: `--max-old-space-size=${heap}` },
    });
    const grpc = { grpcChannelOptions: { 'grpc.max_receive_message_length': -1 } };
    const client = await officialClient(binding, server.url, { grpc });
    const long = await server.start('wait', { contextId: 'c' });
    const raw = randomBytes(bytes).toString('base64');
    const queued = async () => (await server.list({ historyLength: 0, pageSize: 1 })).totalSize - 1;
    const answers: Promise<unknown>[] = [];
    for (let sent = 1; sent <= count; sent++) {
      answers.push(
        WAYS[way](client, message('', { contextId: 'c', parts: [{ raw }] })).catch(String),
      );
      await expect.poll(queued, { interval: 100 }).toBe(sent);
    }
    await server.cancel(long.id);
    expect(await Promise.all(answers)).toEqual(Array(count).fill(String(raw.length)));
  },
  180_000,
);
