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

export type Call = ServerDuplexStream<Buffer, Buffer>;

function arrivalOf(call: Call): Arrival {
  return {
    header: (name) => (name === 'host' ? call.getHost() : call.metadata.get(name).join(',')),
    socket: { remoteAddress: call.getPeer().replace(/:\d+$/, '') },
    certificate() {
      const { sslPeerCertificate } = call.getAuthContext();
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

function requestOf(call: Call, signal: AbortSignal): Promise<Buffer> {
  let timer: NodeJS.Timeout | undefined;
  return new Promise<Buffer>((resolve, reject) => {
    const stalled = (): void =>
      reject(new ProtocolError('REQUEST_STALLED', 'the request did not arrive'));
    timer = setTimeout(stalled, REQUEST_TIMEOUT_MS);
    signal.throwIfAborted();
    signal.addEventListener('abort', () => reject(signal.reason));
    call.once('end', () => reject(new ProtocolError('INVALID_REQUEST', 'the call has no request')));
    call.once('data', resolve);
  }).finally(() => clearTimeout(timer));
}

/** Serves one call, unary or streaming: on the wire they differ only in the number of replies. */
export async function serveCall(
  backend: Backend,
  method: Method,
  codec: Codec,
  call: Call,
): Promise<void> {
  const gone = new AbortController();
  const { signal } = gone;
  call.once('cancelled', () => gone.abort());
  try {
    const arrival = arrivalOf(call);
    const principal = await backend.authenticator.authenticate(arrival);
    checkVersion(arrival.header('a2a-version'), PROTOCOL_VERSION, 'gRPC');
    const invocation = invocationOf(backend, {
      binding: 'GRPC',
      version: PROTOCOL_VERSION,
      baseUrl: baseUrlBeside(call.getHost(), backend),
      principal,
      params: codec.decode(await requestOf(call, signal)),
      extensions: arrival.header('a2a-extensions'),
      header: arrival.header,
      signal,
    });
    const activated = activatedExtensions(backend, invocation);
    if (activated) call.sendMetadata(Metadata.fromHttp2Headers({ 'a2a-extensions': activated }));

    if ('answer' in method) {
      call.write(codec.encode(await method.answer(invocation)));
    } else {
      for await (const events of await method.stream(invocation)) {
        for (const { response } of events) call.write(codec.encode(response));
        if (call.writableNeedDrain) await once(call, 'drain', { signal });
      }
    }
    call.end();
  } catch (error) {
    if (!signal.aborted) call.emit('error', statusOf(refusalOf(error, backend)));
  }
}
