/** Where the agent can be reached, as its card and its tasks' locators say. */
import type { Context } from 'koa';
import type { AgentInterface } from '../../machines/protocol/agent-card.js';
import type { Backend, Front } from '../http/exchange.js';
import { isLoopback, originOf } from '../http/loopback.js';
import { LEGACY_VERSION, PROTOCOL_VERSION, type Version } from '../bindings/version.js';

export const REST_PATH = '/rest';

export type ProtocolBinding = 'JSONRPC' | 'HTTP+JSON' | 'GRPC';

export const pathOf = ({ name }: Backend): string => (name ? `/${name}` : '');

/** The path of the public URL, without a last slash. */
export function publicPath({ settings: { publicUrl } }: Front): string {
  return publicUrl ? new URL(publicUrl).pathname.replace(/\/+$/, '') : '';
}

export function publicBaseUrl(backend: Backend): string | undefined {
  const { publicUrl } = backend.settings;
  return publicUrl && new URL(publicUrl).origin + publicPath(backend) + pathOf(backend);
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
  // At the mount point itself, the host has made up the path `/`.
  const mountPath = fullPath.endsWith(ctx.path) ? fullPath.slice(0, -ctx.path.length) : fullPath;
  return origin + (fullPath.startsWith('/') ? mountPath : '') + pathOf(backend);
}

/** The same for a gRPC call, whose `authority` has the gRPC port and so gives only the name. */
export function baseUrlBeside(authority: string, backend: Backend): string {
  const name = authority.replace(/:\d+$/, '');
  const url = new URL(backend.listening.url ?? 'http://localhost');
  if (isLoopback(name)) url.hostname = name;
  return publicBaseUrl(backend) ?? url.origin + pathOf(backend);
}

export function interfaceOf(
  { settings, listening, name }: Backend,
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
  // Nor has it a path, so there a request names its agent as the tenant.
  const tenant = protocolBinding === 'GRPC' && name;
  return {
    url: urls[protocolBinding](),
    protocolBinding,
    protocolVersion,
    ...(tenant && { tenant }),
  };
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
