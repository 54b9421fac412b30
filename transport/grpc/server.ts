/** The gRPC binding. Only `--grpc-port` loads this folder, which needs the optional peers. */
import { createServer, type Server as Listener, type Socket } from 'node:net';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { systemClock, within } from '../../runtime/clock.js';
import type { Backend } from '../exchange.js';
import { METHODS } from '../methods.js';
import type { Tls } from '../tls.js';
import { type Call, serveCall } from './call.js';
import { CODECS } from './codecs.js';

export interface GrpcServer {
  /** Not yet bound, so that it binds as the HTTP server does, and fails in the same words. */
  listener: Listener;
  hangUp(graceMs: number): Promise<void>;
}

const MAX_INT32 = 2 ** 31 - 1;

function credentialsOf(tls: Tls | undefined): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const pair = { private_key: Buffer.from(tls.key), cert_chain: Buffer.from(tls.cert) };
  return ServerCredentials.createSsl(tls.ca ? Buffer.from(tls.ca) : null, [pair], Boolean(tls.ca));
}

export function grpcServerOf(backend: Backend, tls: Tls | undefined): GrpcServer {
  const { maxRequestBytes, heartbeatMs } = backend.settings;
  const server = new Server({
    'grpc.max_receive_message_length': maxRequestBytes,
    'grpc.keepalive_time_ms': Math.min(heartbeatMs || MAX_INT32, MAX_INT32),
    'grpc.enable_channelz': 0,
  });
  const bytes = (given: Buffer): Buffer => given;
  for (const name of Object.keys(CODECS) as (keyof typeof CODECS)[]) {
    const serve = (call: Call): void => void serveCall(backend, METHODS[name], CODECS[name], call);
    // As a two-way stream, a call reaches us before its request is read, so a stranger's never is.
    server.register(CODECS[name].path, serve, bytes, bytes, 'bidi');
  }
  const connections = server.createConnectionInjector(credentialsOf(tls));
  const sockets = new Set<Socket>();
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    connections.injectConnection(socket);
  });
  return {
    listener,
    async hangUp(graceMs) {
      const closed = new Promise((resolve) => listener.close(resolve));
      connections.drain(graceMs);
      await within(systemClock, graceMs, closed);
      server.forceShutdown();
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}
