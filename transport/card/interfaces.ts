/** Where the agent can be reached, as its card and its tasks' locators say. */
import type { Context } from 'koa';
import type { AgentInterface } from '../../machines/protocol/agent-card.js';
import type { Backend } from '../http/exchange.js';
import { isLoopback, originOf } from '../http/loopback.js';
import { LEGACY_VERSION, PROTOCOL_VERSION, type Version } from '../bindings/version.js';

export const REST_PATH = '/rest';

export type ProtocolBinding = 'JSONRPC' | 'HTTP+JSON' | 'GRPC';

export function publicBaseUrl({ settings: { publicUrl } }: Backend): string | undefined {
  return publicUrl && new URL(publicUrl).href.replace(/\/+$/, '');
}

/**
 * Without a public URL the card names this machine. It does so in the caller's own spelling,
 * since clients insist on the origin that they dialled, but it never repeats a foreign `Host`.
 */
export function baseUrlOf(ctx: Context, backend: Backend): string {
  const publicUrl = publicBaseUrl(backend);
  if (publicUrl) return publicUrl;
  const { localAddress = '', localPort = 0 } = ctx.socket;
  const dialled = `${ctx.protocol}://${ctx.host}`;
  const origin =
    isLoopback(ctx.hostname) && URL.canParse(dialled)
      ? dialled
      : originOf(ctx.protocol, localAddress, localPort);
  const [fullPath = ''] = ctx.originalUrl.split('?');
  const mountPath = fullPath.startsWith('/') ? fullPath.slice(0, -ctx.path.length) : '';
  return origin + mountPath;
}

/** The same for a gRPC call, whose `authority` has the gRPC port and so gives only the name. */
export function baseUrlBeside(authority: string, backend: Backend): string {
  const name = authority.replace(/:\d+$/, '');
  const url = new URL(backend.listening.url ?? 'http://localhost');
  if (isLoopback(name)) url.hostname = name;
  return publicBaseUrl(backend) ?? url.origin;
}

export function interfaceOf(
  { settings, listening }: Backend,
  baseUrl: string,
  protocolBinding: ProtocolBinding,
  protocolVersion: Version = PROTOCOL_VERSION,
): AgentInterface {
  const urls = {
    JSONRPC: () => baseUrl + settings.rpcPath,
    'HTTP+JSON': () => baseUrl + REST_PATH,
    // A gRPC target has no scheme.
    GRPC: () => settings.grpcPublicAddress ?? `${new URL(baseUrl).hostname}:${listening.grpcPort}`,
  };
  return { url: urls[protocolBinding](), protocolBinding, protocolVersion };
}

/** In order of preference. 0.3 is last, for clients that take the first of a binding. */
export function interfacesOf(backend: Backend, baseUrl: string): AgentInterface[] {
  const { rest, grpcPort, legacy } = backend.settings;
  return [
    interfaceOf(backend, baseUrl, 'JSONRPC'),
    ...(rest ? [interfaceOf(backend, baseUrl, 'HTTP+JSON')] : []),
    ...(grpcPort === undefined ? [] : [interfaceOf(backend, baseUrl, 'GRPC')]),
    ...(legacy ? [interfaceOf(backend, baseUrl, 'JSONRPC', LEGACY_VERSION)] : []),
  ];
}
