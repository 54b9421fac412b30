/** The gRPC binding. Only `--grpc-port` loads this folder, which needs the optional peers. */
import { createServer } from 'node:net';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { HANG_UP_MS, Listener } from '../../server/listener.js';
import { METHODS } from '../methods.js';
import type { Tls } from '../../server/tls.js';
import type { GrpcCall } from './frames.js';
import { type Backends, serveGrpcCall } from './grpc-call.js';
import { CODECS } from './codecs.js';

const MAX_INT32 = 2 ** 31 - 1;

function credentialsOf(tls: Tls | undefined): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const pair = { private_key: Buffer.from(tls.key), cert_chain: Buffer.from(tls.cert) };
  return ServerCredentials.createSsl(tls.ca ? Buffer.from(tls.ca) : null, [pair], Boolean(tls.ca));
}

export function grpcListenerOf(backends: Backends, tls: Tls | undefined): Listener {
  const { heartbeatMs } = backends.settings;
  const server = new Server({
    'grpc.keepalive_time_ms': Math.min(heartbeatMs || MAX_INT32, MAX_INT32),
    'grpc.enable_channelz': 0,
  });
  const bytes = (given: Buffer): Buffer => given;
  for (const name of Object.keys(CODECS) as (keyof typeof CODECS)[]) {
    const serve = (grpcCall: GrpcCall): void =>
      void serveGrpcCall(backends, METHODS[name], CODECS[name], grpcCall);
    // As a two-way stream, a call reaches us before its request is read, so a stranger's never is.
    server.register(CODECS[name].path, serve, bytes, bytes, 'bidi');
  }
  // On a socket of ours, the port is bound and closed as the HTTP one is.
  const connections = server.createConnectionInjector(credentialsOf(tls));
  const sockets = createServer({ noDelay: true }, (socket) => connections.injectConnection(socket));
  sockets.once('close', () => server.forceShutdown());
  return new Listener(sockets, () => connections.drain(HANG_UP_MS));
}
