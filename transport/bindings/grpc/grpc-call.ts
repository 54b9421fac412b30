import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { encodeGrpcStatusDetails, GRPC_STATUS_DETAILS_BIN } from '@a2a-js/sdk/errors/grpc';
import { Metadata, type ServerDuplexStream, status, type StatusObject } from '@grpc/grpc-js';
import { ProtocolError } from '../../../machines/protocol/protocol-error.js';
import type { Arrival } from '../../auth/authenticator.js';
import { type Backend, refusalOf } from '../../http/exchange.js';
import { baseUrlBeside } from '../../card/interfaces.js';
import { activatedExtensions, invocationOf } from '../invocation.js';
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

function requestOf(grpcCall: GrpcCall, signal: AbortSignal): Promise<Buffer> {
  let timer: NodeJS.Timeout | undefined;
  return new Promise<Buffer>((resolve, reject) => {
    const stalled = (): void =>
      reject(new ProtocolError('REQUEST_STALLED', 'the request did not arrive'));
    timer = setTimeout(stalled, REQUEST_TIMEOUT_MS);
    signal.throwIfAborted();
    signal.addEventListener('abort', () => reject(signal.reason));
    grpcCall.once('end', () =>
      reject(new ProtocolError('INVALID_REQUEST', 'the call has no request')),
    );
    grpcCall.once('data', resolve);
  }).finally(() => clearTimeout(timer));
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
    const arrival = arrivalOf(grpcCall);
    const principal = await backend.authenticator.authenticate(arrival);
    checkVersion(arrival.header('a2a-version'), PROTOCOL_VERSION, 'gRPC');
    const invocation = invocationOf(backend, {
      binding: 'GRPC',
      version: PROTOCOL_VERSION,
      baseUrl: baseUrlBeside(grpcCall.getHost(), backend),
      principal,
      params: codec.decode(await requestOf(grpcCall, signal)),
      extensions: arrival.header('a2a-extensions'),
      header: arrival.header,
      signal,
    });
    const activated = activatedExtensions(backend, invocation);
    if (activated)
      grpcCall.sendMetadata(Metadata.fromHttp2Headers({ 'a2a-extensions': activated }));

    if ('answer' in method) {
      grpcCall.write(codec.encode(await method.answer(invocation)));
    } else {
      for await (const events of await method.stream(invocation)) {
        for (const { response } of events) grpcCall.write(codec.encode(response));
        if (grpcCall.writableNeedDrain) await once(grpcCall, 'drain', { signal });
      }
    }
    grpcCall.end();
  } catch (error) {
    if (!signal.aborted) grpcCall.emit('error', statusOf(refusalOf(error, backend)));
  }
}
