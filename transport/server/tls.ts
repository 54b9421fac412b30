import { createPrivateKey, X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { readKeyFile } from '../auth/key-file.js';
import type { Settings } from './settings.js';

/** In PEM. With `ca`, clients are asked for a certificate. */
export interface Tls {
  cert: string;
  key: string;
  ca?: string;
}

const CERTIFICATE = /-----BEGIN [A-Z0-9 ]*CERTIFICATE-----.*?-----END .*?-----/gs;

function readCertificates(
  flag: string,
  path: string,
): Promise<{ pem: string; first: X509Certificate; hasRoot: boolean }> {
  // Node takes any text as a list of authorities, and then trusts nobody without saying why.
  return readKeyFile({ flag, path, holds: 'a certificate in PEM' }, (pem) => ({
    pem,
    first: new X509Certificate(pem),
    hasRoot: Array.from(pem.matchAll(CERTIFICATE), ([one]) => new X509Certificate(one)).some(
      ({ subject, issuer }) => subject === issuer,
    ),
  }));
}

/** Nothing if the server is to speak plain HTTP. */
export async function tlsOf({ tlsCert, tlsKey, tlsClientCa }: Settings): Promise<Tls | undefined> {
  if (!tlsCert && !tlsKey && !tlsClientCa) return undefined;
  if (!tlsCert || !tlsKey) throw new A2AConfigError('TLS needs both --tls-cert and --tls-key');
  const chain = await readCertificates('tls-cert', tlsCert);
  const authorities = tlsClientCa
    ? await readCertificates('tls-client-ca', tlsClientCa)
    : undefined;
  if (authorities && !authorities.hasRoot) {
    throw new A2AConfigError(
      `--tls-client-ca ${tlsClientCa} holds no root certificate, so no caller would be trusted; ` +
        'add the root that its authorities lead to',
    );
  }
  const key = await readKeyFile(
    { flag: 'tls-key', path: tlsKey, holds: 'an unencrypted private key in PEM' },
    (pem) => ({ pem, object: createPrivateKey(pem) }),
  );
  if (!chain.first.checkPrivateKey(key.object)) {
    throw new A2AConfigError(
      `--tls-key ${tlsKey} is not the key of the first certificate in --tls-cert ${tlsCert}`,
    );
  }
  const tls = { cert: chain.pem, key: key.pem, ca: authorities?.pem };
  try {
    createSecureContext(tls);
  } catch (error) {
    throw new A2AConfigError(`--tls-cert ${tlsCert} cannot be used: ${messageOf(error)}`);
  }
  return tls;
}
