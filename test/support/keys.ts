import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { onTestFinished } from 'vitest';
import { folder } from './files.js';

/** A certificate authority in a folder of its own. It needs the `openssl` command. */
export function authority() {
  const path = folder({ 'empty.cnf': '[req]\ndistinguished_name=dn\n[dn]\n' });
  let serial = 0;
  function make(subject: string, more: string[]) {
    const [certFile, keyFile] = [join(path, `${++serial}.pem`), join(path, `${serial}.key`)];
    const request =
      'req -x509 -config empty.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes';
    const args = [...request.split(' '), '-subj', subject, '-out', certFile, '-keyout', keyFile];
    execFileSync('openssl', [...args, ...more], { cwd: path, stdio: 'pipe' });
    return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
  }
  const root = make('/CN=Test authority', ['-addext', 'basicConstraints=critical,CA:TRUE']);
  const issue = (subject: string, names?: string) =>
    make(subject, [
      '-CA',
      root.certFile,
      '-CAkey',
      root.keyFile,
      ...(names ? ['-addext', `subjectAltName=${names}`] : []),
    ]);
  return { ...root, issue, server: issue('/CN=localhost', 'DNS:localhost,IP:127.0.0.1') };
}

export async function signingKey(kid?: string) {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  return { kid, privateKey, jwk: { ...(await exportJWK(publicKey)), kid } };
}

/** An OpenID Connect issuer on loopback, whose keys and health the test sets. */
export async function startIssuer() {
  const issuer = {
    url: '',
    keys: [await signingKey('first')],
    down: false,
    fetches: 0,
    token(claims: object = {}, { kid, privateKey } = issuer.keys[0]!): Promise<string> {
      const exp = Math.floor(Date.now() / 1000) + 600;
      return new SignJWT({ iss: issuer.url, aud: 'agent', sub: 'alice', exp, ...claims })
        .setProtectedHeader({ alg: 'ES256', kid })
        .sign(privateKey);
    },
  };
  const server = createServer(({ url }, response) => {
    if (url === '/keys') issuer.fetches++;
    const body = {
      '/keys': { keys: issuer.keys.map(({ jwk }) => jwk) },
      '/.well-known/openid-configuration': { issuer: issuer.url, jwks_uri: `${issuer.url}/keys` },
    }[url!];
    response.writeHead(issuer.down ? 502 : body ? 200 : 404).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections(), void server.close()));
  issuer.url = `http://127.0.0.1:${(server.address() as any).port}`;
  return issuer;
}
