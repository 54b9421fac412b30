import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import type { Dispatcher } from 'undici';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { connectionsTo } from '../../runtime/services/outbound.js';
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

export async function openConnections(settings: ClientSettings): Promise<Connections> {
  const connect = await tlsOf(settings);
  return {
    pooled: await connectionsTo(settings.endpoint, { connect, pipelining: 1 }),
    fresh: await connectionsTo(settings.endpoint, { connect, pipelining: 0 }),
  };
}
