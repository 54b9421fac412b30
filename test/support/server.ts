import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { type Agent, type Profile, serve, type ServeOptions } from '../../index.js';
import { rpcClient, SECRET } from './rpc.js';

export const TWO_CALLERS = {
  scheme: 'bearer' as const,
  callers: [
    { principal: 'alice', secret: SECRET },
    { principal: 'bob', secret: 'bob-secret' },
  ],
};

export function recordingLogger() {
  const lines: any[] = [];
  const at = (level: string) => (fields: object, msg: string) =>
    lines.push({ level, msg, ...fields });
  return { lines, info: at('info'), warn: at('warn'), error: at('error') };
}

/** A real server on a free port, with a client for it. It is closed when the test ends. */
export async function startServer(
  agent: Agent | Profile | Agent['run'],
  options: ServeOptions = {},
) {
  const logger = recordingLogger();
  const server = await serve(
    typeof agent === 'function' ? { description: 'A test agent', run: agent } : agent,
    { port: 0, auth: { scheme: 'bearer', secret: SECRET }, logger, ...options },
  );
  onTestFinished(() => server.close({ graceMs: 0 }));
  const bob = rpcClient(server.url, { authorization: 'Bearer bob-secret' });
  return { ...server, ...rpcClient(server.url), bob, logged: logger.lines };
}

/** A port that was free a moment ago, for a server that is called before it is up. */
export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}
