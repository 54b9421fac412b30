/** How a request leaves this process: to an agent, a model, an MCP server or a token issuer. */
import { createRequire } from 'node:module';
import { BlockList, isIP } from 'node:net';
import type * as Undici from 'undici';
import type { Agent, Dispatcher, RequestInit } from 'undici';
import { A2AConfigError } from '../../machines/protocol/errors.js';

/** Not by `import`, which would fail for good if file descriptors had run out for a moment. */
const undici = (): typeof Undici => createRequire(import.meta.url)('undici') as typeof Undici;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

/** Whether a host name or address, with or without brackets, can only mean this machine. */
export function isLoopback(host: string): boolean {
  if (host === '127.0.0.1' || host.toLowerCase() === 'localhost') return true;
  const address = host.replace(/^\[(.*)\]$/, '$1');
  const family = isIP(address);
  return family !== 0 && LOOPBACK.check(address, family === 6 ? 'ipv6' : 'ipv4');
}

/** The proxy that the environment names for a URL, before `NO_PROXY` is looked at. */
export function proxyFor({ protocol, hostname }: URL): string | undefined {
  const names = protocol === 'https:' ? ['https_proxy', 'http_proxy'] : ['http_proxy'];
  const name = names.flatMap((one) => [one, one.toUpperCase()]).find((one) => process.env[one]);
  if (name === undefined) return undefined;
  const given = process.env[name]?.trim() ?? '';
  const proxy = given.includes('://') ? given : `http://${given}`;
  if (!URL.canParse(proxy)) throw new A2AConfigError(`the variable ${name} must be a URL`);
  // A proxy elsewhere has another loopback, and would be sent the credential in the clear.
  return isLoopback(hostname) && !isLoopback(new URL(proxy).hostname) ? undefined : proxy;
}

/**
 * Connections to a URL's origin. An answer has no time limit unless `given` sets one, where undici
 * would allow 300 s. undici is loaded here, so that a program that calls nobody does not pay for it.
 */
export async function connectionsTo(url: URL, given: Agent.Options = {}): Promise<Dispatcher> {
  const proxy = proxyFor(url);
  const { Agent, EnvHttpProxyAgent } = undici();
  const options = { headersTimeout: 0, bodyTimeout: 0, ...given };
  if (proxy === undefined) return new Agent(options);
  return new EnvHttpProxyAgent({ ...options, httpProxy: proxy, httpsProxy: proxy });
}

/** A request's body that tells when it is sent: undici asks for it only once it has a connection. */
export function watchedBody(bytes: Buffer, onSent: () => void): Buffer {
  function* watched(): Generator<Buffer> {
    onSent();
    yield bytes;
  }
  // undici takes any iterable, which its types leave out.
  return watched() as unknown as Buffer;
}

/** A `fetch` over `connectionsTo`, for a library that takes one. Idle, it holds no process open. */
export function outboundFetch(options?: Agent.Options): typeof fetch {
  const byOrigin = new Map<string, Promise<Dispatcher>>();
  return async (input, init) => {
    const url = new URL(input as string | URL);
    const connections = byOrigin.get(url.origin) ?? connectionsTo(url, options);
    byOrigin.set(url.origin, connections);
    const dispatcher = await connections;
    // Node's own `fetch` is another version of undici, which need not fit this one's connections.
    const { fetch } = undici();
    try {
      return (await fetch(url, { ...(init as RequestInit), dispatcher })) as Response;
    } catch (error) {
      // undici words a proxy's refusal as "Request was cancelled", with the reason one cause down.
      if (error instanceof TypeError && error.cause instanceof DOMException) {
        error.cause = error.cause.cause ?? error.cause;
      }
      throw error;
    }
  };
}
