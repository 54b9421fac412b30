import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { encodeGrpcStatusDetails, GRPC_STATUS_DETAILS_BIN } from '@a2a-js/sdk/errors/grpc';
import { Metadata, type ServerDuplexStream, status, type StatusObject } from '@grpc/grpc-js';
import { ProtocolError } from '../../../machines/protocol/protocol-error.js';
import { deferred } from '../../../runtime/deferred.js';
import type { Arrival } from '../../auth/authenticator.js';
import { type Backend, refusalOf } from '../../http/exchange.js';
import { baseUrlBeside } from '../../card/interfaces.js';
import { type Request, start, type Underway } from '../invocation.js';
import { REQUEST_TIMEOUT_MS } from '../../http/json-body.js';
import type { Method } from '../methods.js';
import { checkVersion, PROTOCOL_VERSION } from '../version.js';
import type { Codec } from './codecs.js';

export type GrpcCall = ServerDuplexStream<Buffer, Buffer>;

function arrivalOf(grpcCall: GrpcCall): Arrival {
  return {
    header: (name) =>
      name === 'host' ? grpcCall.getHost() : grpcCall.metadata.get(name).join(','),
    socket: { remoteAddress: grpcCall.getPeer().replace(/:\d+$/, '') },
    certificate() {
      const { sslPeerCertificate } = grpcCall.getAuthContext();
      return sslPeerCertificate && new X509Certificate(sslPeerCertificate.raw);
    },
  };
}

function statusOf({ codes, message, reason, taskId }: ProtocolError): StatusObject {
  const code = status[codes.grpc];
  const metadata = new Metadata();
  const known = taskId === undefined ? undefined : { taskId };
  metadata.set(GRPC_STATUS_DETAILS_BIN, encodeGrpcStatusDetails(code, message, reason, known));
  // grpc-js percent-encodes this, and throws on half of a surrogate pair.
  return { code, details: Buffer.from(message).toString(), metadata };
}

/** Leaves no listener behind: through the promise, each would keep the bytes while the call lasts. */
async function bytesOf(grpcCall: GrpcCall, signal: AbortSignal): Promise<Buffer> {
  signal.throwIfAborted();
  const bytes = deferred<Buffer>();
  const stalled = (): void =>
    bytes.reject(new ProtocolError('REQUEST_STALLED', 'the request did not arrive'));
  const ended = (): void =>
    bytes.reject(new ProtocolError('INVALID_REQUEST', 'the call has no request'));
  const aborted = (): void => bytes.reject(signal.reason);
  const timer = setTimeout(stalled, REQUEST_TIMEOUT_MS);
  signal.addEventListener('abort', aborted);
  grpcCall.once('end', ended).once('data', (data: Buffer) => bytes.resolve(data));
  try {
    return await bytes.promise;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', aborted);
    grpcCall.off('end', ended);
  }
}

/**
 * Apart from `serveGrpcCall`, which would keep the request for as long as it waits. One copy is out
 * of our reach: the decoder of grpc-js keeps the frames, outside the heap, until the call ends.
 */
async function readAndStart(
  backend: Backend,
  method: Method,
  codec: Codec,
  grpcCall: GrpcCall,
  signal: AbortSignal,
): Promise<Underway> {
  const arrival = arrivalOf(grpcCall);
  const principal = await backend.authenticator.authenticate(arrival);
  checkVersion(arrival.header('a2a-version'), PROTOCOL_VERSION, 'gRPC');
  const request: Request = {
    binding: 'GRPC',
    version: PROTOCOL_VERSION,
    baseUrl: baseUrlBeside(grpcCall.getHost(), backend),
    principal,
    params: codec.decode(await bytesOf(grpcCall, signal)),
    extensions: arrival.header('a2a-extensions'),
    header: arrival.header,
    signal,
  };
  return start(backend, method, request, (extensions) =>
    grpcCall.sendMetadata(Metadata.fromHttp2Headers({ 'a2a-extensions': extensions })),
  );
}

/** Serves one call, unary or streaming: on the wire they differ only in the number of replies. */
export async function serveGrpcCall(
  backend: Backend,
  method: Method,
  codec: Codec,
  grpcCall: GrpcCall,
): Promise<void> {
  const gone = new AbortController();
  const { signal } = gone;
  grpcCall.once('cancelled', () => gone.abort());
  try {
    const underway = await readAndStart(backend, method, codec, grpcCall, signal);
    if ('answer' in underway) {
      grpcCall.write(codec.encode(await underway.answer));
    } else {
      for await (const events of await underway.stream) {
        events.splice(0).forEach(({ response }) => grpcCall.write(codec.encode(response)));
        if (grpcCall.writableNeedDrain) await once(grpcCall, 'drain', { signal });
      }
    }
    grpcCall.end();
  } catch (error) {
    if (!signal.aborted) grpcCall.emit('error', statusOf(refusalOf(error, backend)));
  }
}
