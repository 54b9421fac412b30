/**
 * A call's messages, on its HTTP/2 stream. grpc-js is left the headers, the status and the deadline.
 * It shows no progress within a message, does not say how long one is before it has read it, and
 * keeps a request's bytes until the call ends.
 */
import { constants, type ServerHttp2Stream } from 'node:http2';
import { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import { unzip } from 'node:zlib';
import type { ServerDuplexStream } from '@grpc/grpc-js';
import { propertyOf } from '../../../machines/protocol/errors.js';
import { ProtocolError } from '../../../machines/protocol/protocol-error.js';
import { deferred } from '../../../runtime/deferred.js';
import type { Passage } from '../../http/passage.js';
import { REQUEST_TIMEOUT_MS } from '../../http/json-body.js';
import { watchForStall } from '../../http/stalls.js';
import type { Settings } from '../../server/settings.js';

export type GrpcCall = ServerDuplexStream<Buffer, Buffer>;

/** A byte that says whether the message is compressed, and four for its length. */
const PREFIX_BYTES = 5;

interface Prefix {
  isCompressed: boolean;
  length: number;
}

/** Takes the stream over from grpc-js, which has no public way to it. */
export function streamOf(grpcCall: GrpcCall): ServerHttp2Stream {
  const stream = propertyOf(propertyOf(grpcCall, 'call'), 'stream');
  if (stream instanceof Duplex) return stream.removeAllListeners('data') as ServerHttp2Stream;
  throw new TypeError('this version of @grpc/grpc-js is not supported; install 1.14');
}

export function framed(messages: Buffer[]): Buffer {
  return Buffer.concat(
    messages.flatMap((message) => {
      const prefix = Buffer.alloc(PREFIX_BYTES);
      prefix.writeUInt32BE(message.length, 1);
      return [prefix, message];
    }),
  );
}

/** Ends a call without waiting for its caller. One that has had its whole answer keeps it. */
export function hangUp(stream: ServerHttp2Stream): void {
  stream.close(stream.writableFinished ? constants.NGHTTP2_NO_ERROR : constants.NGHTTP2_CANCEL);
  stream.destroy();
}

const tooLarge = (max: number): ProtocolError =>
  new ProtocolError('REQUEST_TOO_LARGE', `the request exceeds --max-request-bytes (${max})`);

async function inflated(bytes: Buffer, max: number): Promise<Buffer> {
  try {
    return await promisify(unzip)(bytes, { maxOutputLength: max });
  } catch (error) {
    if (propertyOf(error, 'code') === 'ERR_BUFFER_TOO_LARGE') throw tooLarge(max);
    throw new ProtocolError('PARSE_ERROR', 'the request is compressed, but not by gzip or deflate');
  }
}

/** The first message of a call. */
export async function readMessage(
  stream: ServerHttp2Stream,
  passage: Passage,
  { maxRequestBytes: max, stallTimeoutMs }: Settings,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let received = 0;
  async function admit(prefix: Buffer): Promise<Prefix> {
    const [isCompressed, length] = [prefix[0] !== 0, prefix.readUInt32BE(1)];
    if (length > max) throw tooLarge(max);
    await passage.expect(isCompressed ? max : length);
    return { isCompressed, length };
  }
  async function read(): Promise<Buffer> {
    let prefix: Prefix | undefined;
    for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
      chunks.push(chunk as Buffer);
      received += (chunk as Buffer).length;
      if (received < PREFIX_BYTES) continue;
      const { isCompressed, length } = (prefix ??= await admit(
        Buffer.concat(chunks, PREFIX_BYTES),
      ));
      if (received < PREFIX_BYTES + length) continue;
      const bytes = Buffer.concat(chunks.splice(0), PREFIX_BYTES + length).subarray(PREFIX_BYTES);
      return isCompressed ? inflated(bytes, max) : bytes;
    }
    throw new ProtocolError('INVALID_REQUEST', 'the call has no request');
  }

  const stalled = deferred<never>();
  const giveUp = (): void =>
    stalled.reject(new ProtocolError('REQUEST_STALLED', 'the request stopped arriving'));
  const stop = watchForStall(stallTimeoutMs, giveUp, () =>
    passage.isWaiting ? performance.now() : received,
  );
  const timer = setTimeout(giveUp, REQUEST_TIMEOUT_MS);
  try {
    return await Promise.race([read(), stalled.promise]);
  } finally {
    stop();
    clearTimeout(timer);
  }
}
