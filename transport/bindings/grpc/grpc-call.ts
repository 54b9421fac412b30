import { X509Certificate } from 'node:crypto';
import type { ServerHttp2Stream } from 'node:http2';
import { encodeGrpcStatusDetails, GRPC_STATUS_DETAILS_BIN } from '@a2a-js/sdk/errors/grpc';
import { Metadata, status, type StatusObject } from '@grpc/grpc-js';
import { propertyOf } from '../../../machines/protocol/errors.js';
import { invalidParams, ProtocolError } from '../../../machines/protocol/protocol-error.js';
import type { Identity } from '../../../runtime/operations/caller.js';
import type { StreamEvent } from '../../../runtime/operations/streaming.js';
import type { Arrival } from '../../auth/authenticator.js';
import { type Backend, type Front, refusalOf, retryAfterOf } from '../../http/exchange.js';
import { Passage } from '../../http/passage.js';
import { baseUrlBeside } from '../../card/interfaces.js';
import { type Request, start, type Underway } from '../invocation.js';
import { valuesIn, weightOf } from '../../../runtime/memory/weight.js';
import { type Reader, watchForStall, writeTo } from '../../http/stalls.js';
import { straightened } from '../lenient.js';
import type { Method } from '../methods.js';
import { checkVersion, PROTOCOL_VERSION } from '../version.js';
import type { Codec } from './codecs.js';
import { framed, type GrpcCall, hangUp, readMessage, streamOf } from './frames.js';

interface Caller extends Reader {
  grpcCall: GrpcCall;
  stream: ServerHttp2Stream;
  identity: Identity;
}

function arrivalOf(grpcCall: GrpcCall): Arrival {
  const { metadata } = grpcCall;
  const header = (name: string): string =>
    name === 'host' ? grpcCall.getHost() : metadata.get(name).join(',');
  return {
    header,
    headers: () =>
      Object.fromEntries(
        ['host', ...Object.keys(metadata.getMap())].map((name) => [name, header(name)]),
      ),
    socket: { remoteAddress: grpcCall.getPeer().replace(/:\d+$/, '') },
    certificate() {
      const { sslPeerCertificate } = grpcCall.getAuthContext();
      return sslPeerCertificate && new X509Certificate(sslPeerCertificate.raw);
    },
  };
}

function statusOf(refusal: ProtocolError): StatusObject {
  const { codes, message, reason, taskId, retryAfterMs } = refusal;
  const code = status[codes.grpc];
  const metadata = new Metadata();
  if (retryAfterMs !== undefined) metadata.set('retry-after', retryAfterOf(refusal));
  const known = taskId === undefined ? undefined : { taskId };
  metadata.set(GRPC_STATUS_DETAILS_BIN, encodeGrpcStatusDetails(code, message, reason, known));
  // grpc-js percent-encodes this, and throws on half of a surrogate pair.
  return { code, details: Buffer.from(message).toString(), metadata };
}

/** The agents behind the port. */
export interface Backends extends Front {
  services: Backend[];
}

/** An agent that is served alone takes any tenant. */
function backendFor({ services }: Backends, params: unknown): Backend {
  const tenant = propertyOf(params, 'tenant');
  const backend = services.find(({ name }) => name === undefined || name === tenant);
  if (backend) return backend;
  const names = services.map(({ name }) => name).join(', ');
  throw invalidParams('tenant', `must name one of this server's agents: ${names}`);
}

/** Apart from `serveGrpcCall`, which would keep the request for as long as it waits. */
async function readAndStart(
  backends: Backends,
  method: Method,
  codec: Codec,
  { grpcCall, identity, stream, passage, signal }: Caller,
): Promise<Underway> {
  const { settings } = backends;
  const arrival = arrivalOf(grpcCall);
  checkVersion(arrival.header('a2a-version'), PROTOCOL_VERSION, 'gRPC', settings.lenient);
  const bytes = await readMessage(stream, passage, settings);
  await passage.expect(weightOf(bytes.length, codec.countValues(bytes, settings.maxRequestValues)));
  const params = codec.decode(bytes);
  const backend = backendFor(backends, params);
  const request: Request = {
    binding: 'GRPC',
    version: PROTOCOL_VERSION,
    baseUrl: baseUrlBeside(grpcCall.getHost(), backend),
    identity,
    passage,
    params: straightened(method, params, settings.lenient),
    extensions: arrival.header('a2a-extensions'),
    header: arrival.header,
    signal,
  };
  return start(backend, method, request, (extensions) =>
    grpcCall.sendMetadata(Metadata.fromHttp2Headers({ 'a2a-extensions': extensions })),
  );
}

/** Not async, or it would keep an answer for as long as its reader takes over the bytes. */
function deliver(underway: Underway, codec: Codec, caller: Caller): Promise<void> {
  const send = (responses: object[], values?: number): Promise<void> => {
    caller.grpcCall.sendMetadata(new Metadata());
    return writeTo(caller, framed(responses.map((one) => codec.encode(one))), values);
  };
  const sendEvents = (events: StreamEvent[]): Promise<void> =>
    send(
      events.map(({ response }) => response),
      valuesIn(events),
    );
  if ('answer' in underway) return underway.answer.then((answer) => send([answer]));
  return underway.stream.then(async (stream) => {
    for await (const events of stream) await sendEvents(events.splice(0));
  });
}

/** Serves one call, unary or streaming: on the wire they differ only in the number of replies. */
export async function serveGrpcCall(
  backends: Backends,
  method: Method,
  codec: Codec,
  grpcCall: GrpcCall,
): Promise<void> {
  const gone = new AbortController();
  const { signal } = gone;
  grpcCall.once('cancelled', () => gone.abort());
  try {
    const stream = streamOf(grpcCall);
    const { stallTimeoutMs } = backends.settings;
    const drop = (): void => hangUp(stream);
    stream.once('close', () => gone.abort());
    // The caller of a call that has ended may still be sending, or no longer reading.
    grpcCall.once('finish', () => {
      if (!stream.destroyed) stream.once('close', watchForStall(stallTimeoutMs, drop));
    });
    const identity = await backends.authenticator.authenticate(arrivalOf(grpcCall));
    const passage = new Passage(backends.inFlight, identity.principal, signal);
    const caller = { grpcCall, identity, stream, passage, signal, stallTimeoutMs, drop };
    await readAndStart(backends, method, codec, caller)
      .then((underway) => deliver(underway, codec, caller))
      .finally(() => passage.taken());
    grpcCall.end();
  } catch (error) {
    if (!signal.aborted) grpcCall.emit('error', statusOf(refusalOf(error, backends)));
  }
}
