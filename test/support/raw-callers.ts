/** Callers that can stop sending or reading at any byte, which no client library does on request. */
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { gzipSync } from 'node:zlib';
import * as sdk from '@a2a-js/sdk';
import { A2AService } from '@a2a-js/sdk/server/grpc';
import { onTestFinished } from 'vitest';
import { SECRET } from './rpc.js';

export const RAW_BINDINGS = ['JSONRPC', 'HTTP+JSON', 'GRPC'] as const;

const METHODS = {
  SendMessage: [A2AService.sendMessage, sdk.SendMessageRequest, () => 'POST /rest/message:send'],
  GetTask: [A2AService.getTask, sdk.GetTaskRequest, ({ id }) => `GET /rest/tasks/${id}`],
  ListTasks: [A2AService.listTasks, sdk.ListTasksRequest, () => 'GET /rest/tasks'],
  SubscribeToTask: [
    A2AService.subscribeToTask,
    sdk.SubscribeToTaskRequest,
    ({ id }) => `POST /rest/tasks/${id}:subscribe`,
  ],
} as Record<string, any>;

export function bodyOf(binding: string, method: string, params: object): Buffer {
  const [definition, type] = METHODS[method];
  if (binding === 'GRPC') return definition.requestSerialize(type.fromJSON(params));
  const body = binding === 'JSONRPC' ? { jsonrpc: '2.0', id: 1, method, params } : params;
  return Buffer.from(JSON.stringify(body));
}

interface How {
  secret?: string;
  /** In place of the one that the params make. */
  body?: Buffer;
  gzip?: boolean;
  chunked?: boolean;
  /** How many of the last bytes are not sent. */
  withheld?: number;
}

function overGrpc(server, method: string, body: Buffer, { secret, gzip }: How) {
  const session = connectHttp2(`http://${server.grpcAddress}`).on('error', () => {});
  onTestFinished(() => session.destroy());
  const stream = session.request({
    ':method': 'POST',
    ':path': METHODS[method][0].path,
    'content-type': 'application/grpc',
    'a2a-version': '1.0',
    authorization: `Bearer ${secret}`,
    ...(gzip && { 'grpc-encoding': 'gzip' }),
  });
  const prefix = Buffer.from([gzip ? 1 : 0, 0, 0, 0, 0]);
  prefix.writeUInt32BE(body.length, 1);
  return { stream, bytes: Buffer.concat([prefix, body]) };
}

function overHttp(server, route: string, body: Buffer, { secret, gzip, chunked }: How) {
  const stream = connect(Number(new URL(server.url).port), '127.0.0.1');
  onTestFinished(() => void stream.destroy());
  const head = [
    `${route} HTTP/1.1`,
    'Host: 127.0.0.1',
    'Content-Type: application/json',
    'A2A-Version: 1.0',
    `Authorization: Bearer ${secret}`,
    ...(gzip ? ['Content-Encoding: gzip'] : []),
    chunked
      ? `Transfer-Encoding: chunked\r\n\r\n${body.length.toString(16)}\r\n`
      : `Content-Length: ${body.length}\r\n\r\n`,
  ];
  const tail = Buffer.from(chunked ? '\r\n0\r\n\r\n' : '');
  return { stream, bytes: Buffer.concat([Buffer.from(head.join('\r\n')), body, tail]) };
}

/** Sends a request, and reads nothing until `read` is called. */
export function rawCall(server, binding: string, method: string, params: object, how: How = {}) {
  const plain = how.body ?? bodyOf(binding, method, params);
  const [body, told] = [how.gzip ? gzipSync(plain) : plain, { secret: SECRET, ...how }];
  const route = binding === 'JSONRPC' ? 'POST /a2a' : METHODS[method][2](params);
  const { stream, bytes }: { stream: Duplex; bytes: Buffer } =
    binding === 'GRPC' ? overGrpc(server, method, body, told) : overHttp(server, route, body, told);
  const closed = new Promise((done) => stream.on('error', () => {}).once('close', done));
  const sent = bytes.length - (how.withheld ?? 0);
  stream.write(bytes.subarray(0, sent));
  if (binding === 'GRPC' && !how.withheld) stream.end();

  /** `head` is the start of an HTTP answer, or the headers and trailers of a gRPC one. */
  const heard = { head: '', bytes: 0 };
  const noteHeaders = (headers) => (heard.head += decodeURI(JSON.stringify(headers)));
  stream.on('response', noteHeaders).on('trailers', noteHeaders);
  const take = (chunk: Buffer) => {
    if (binding !== 'GRPC' && heard.bytes === 0) heard.head = chunk.toString('utf8', 0, 2000);
    heard.bytes += chunk.length;
  };
  return {
    stream,
    closed,
    heard,
    rest: bytes.subarray(sent),
    read: () => void stream.on('data', take),
    /** Resolves once the answer has begun, and takes none of it. */
    begun: once(stream, binding === 'GRPC' ? 'response' : 'readable').catch(() => {}),
  };
}
