import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { Agent, type Dispatcher, EnvHttpProxyAgent } from 'undici';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { isLoopback } from '../http/loopback.js';
import type { ClientSettings } from './options.js';

export interface Connections {
  pooled: Dispatcher;
  /**
   * A new connection for each request. A pooled one may have died unnoticed, and a message that
   * was written to it could not be told from one that arrived.
   */
  fresh: Dispatcher;
}

async function readPem(what: string, path: string | undefined): Promise<string | undefined> {
  if (path === undefined) return undefined;
  try {
    const pem = new TextDecoder().decode(await readFile(path));
    // Node takes a file with no certificate in it for an empty list of authorities.
    if (what === 'CA') new X509Certificate(pem);
    return pem;
  } catch (error) {
    throw new A2AConfigError(`the ${what} file ${path} cannot be read as PEM: ${messageOf(error)}`);
  }
}

async function tlsOf(settings: ClientSettings): Promise<SecureContextOptions> {
  const ca = await readPem('CA', settings.caFile);
  const cert = await readPem('client certificate', settings.clientCertFile);
  if (cert === undefined) return { ca };
  const key = (await readPem('client key', settings.clientKeyFile)) ?? cert;
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw new A2AConfigError(
      `the client certificate ${settings.clientCertFile} needs its own private key, ` +
        `as unencrypted PEM: ${messageOf(error)}`,
    );
  }
  return { ca, cert, key };
}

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

export async function openConnections(settings: ClientSettings): Promise<Connections> {
  const connect = await tlsOf(settings);
  const proxy = proxyFor(settings.cardUrl);
  const open = (pipelining: number): Dispatcher => {
    // The client keeps time itself.
    const options = { connect, pipelining, headersTimeout: 0, bodyTimeout: 0 };
    if (proxy === undefined) return new Agent(options);
    return new EnvHttpProxyAgent({ ...options, httpProxy: proxy, httpsProxy: proxy });
  };
  return { pooled: open(1), fresh: open(0) };
}
