import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { credentials } from '@grpc/grpc-js';
import { Agent, fetch as undiciFetch } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { createApp } from '../../index.js';
import { troupeServe } from '../support/command.js';
import { folder, newStateDir } from '../support/files.js';
import { authority } from '../support/keys.js';
import { type Binding, BINDINGS, officialClient } from '../support/official-clients.js';
import { message, resultText, SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const CARD = '/.well-known/agent-card.json';
const whoami = (turn) => turn.principal;

/** How a client connects that trusts `ca` and shows this certificate. Each request has its own connection. */
function showing(ca, { cert, key }: { cert?: Buffer; key?: Buffer } = {}) {
  const dispatcher = new Agent({ connect: { ca: ca.cert, cert, key }, pipelining: 0 });
  onTestFinished(() => dispatcher.destroy());
  return {
    fetch: ((url, init) => undiciFetch(url, { ...init, dispatcher })) as any,
    grpc: { grpcChannelCredentials: credentials.createSsl(ca.cert, key, cert) },
  };
}

async function principalBy(binding: Binding, url: string, how: object) {
  // By name, because TLS takes no address as the name of a server.
  const client = await officialClient(binding, url.replace('127.0.0.1', 'localhost'), how);
  return resultText((await client.send({ message: message('x') })).task);
}

const tlsOptions = ({ server }) => ({
  tlsCert: server.certFile,
  tlsKey: server.keyFile,
  grpcPort: 0,
});

test('every binding is served over TLS', async () => {
  const ca = authority();
  const { url } = await startServer(whoami, tlsOptions(ca));
  expect(url).toMatch(/^https:/);
  for (const binding of BINDINGS)
    expect(await principalBy(binding, url, showing(ca))).toMatch(/^key:/);
});

test("a client certificate's name is the principal, on every binding and after renewal", async () => {
  const ca = authority();
  const options = { ...tlsOptions(ca), tlsClientCa: ca.certFile, auth: undefined };
  const { url } = await startServer(whoami, options);
  for (const binding of BINDINGS) {
    const how = { ...showing(ca, ca.issue('/O=Acme/CN=alice')), headers: {} };
    expect(await principalBy(binding, url, how)).toBe('cert:O=Acme,CN=alice');
  }
  const nameless = showing(ca, ca.issue('/O=SPIRE', 'URI:spiffe://acme/a'));
  expect(await principalBy('JSONRPC', url, nameless)).toBe('cert:URI:spiffe://acme/a');
  const comma = showing(ca, ca.issue('/O=Acme,CN=alice'));
  expect(await principalBy('JSONRPC', url, comma)).toBe('cert:O=Acme\\,CN=alice');
});

test("no certificate, or another authority's, gets the health check and nothing else", async () => {
  const ca = authority();
  const options = { ...tlsOptions(ca), tlsClientCa: ca.certFile, auth: undefined };
  const { url } = await startServer(whoami, options);
  const good = showing(ca, ca.issue('/CN=alice'));
  for (const bad of [showing(ca), showing(ca, authority().issue('/CN=alice'))]) {
    // The later ones resume the first one's TLS session.
    for (const path of [CARD, '/rest/tasks', CARD])
      expect((await bad.fetch(url + path)).status).toBe(401);
    expect((await bad.fetch(`${url}/healthz`)).status).toBe(200);
    await expect(principalBy('GRPC', url, { ...good, grpc: bad.grpc })).rejects.toThrow(
      'gRPC error',
    );
  }
});

test('with a secret as well, the caller needs both, and the card says so', async () => {
  const ca = authority();
  const { url } = await startServer(whoami, { ...tlsOptions(ca), tlsClientCa: ca.certFile });
  const [alice, headers] = [
    showing(ca, ca.issue('/CN=alice')),
    { authorization: `Bearer ${SECRET}` },
  ];
  expect((await alice.fetch(url + CARD)).status).toBe(401);
  expect((await showing(ca).fetch(url + CARD, { headers })).status).toBe(401);
  expect(await (await alice.fetch(url + CARD, { headers })).json()).toMatchObject({
    securitySchemes: { mtls: { mtlsSecurityScheme: {} } },
    securityRequirements: [{ schemes: { mtls: {}, bearer: {} } }],
  });
  expect(await principalBy('JSONRPC', url, alice)).toBe('cert:CN=alice');
});

test('a connection that never begins its handshake does not hold up close', async () => {
  const server = await startServer(whoami, { ...tlsOptions(authority()), stallTimeoutMs: 0 });
  const sockets = [server.url, server.grpcAddress!].map((place) =>
    connect(Number(place.split(':').at(-1)), '127.0.0.1').on('error', () => {}),
  );
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  await server.close();
  await expect.poll(() => sockets.map(({ closed }) => closed)).toEqual([true, true]);
});

test('TLS files that cannot be used are named before any state is made', async () => {
  const [ca, stateDir] = [authority(), newStateDir()];
  for (const [given, complaint] of [
    [{ tlsKey: undefined }, 'needs both --tls-cert and --tls-key'],
    [{ tlsKey: ca.keyFile }, 'is not the key of'],
    [{ tlsKey: ca.certFile }, 'must hold an unencrypted private key'],
    [{ tlsKey: String(ca.key) }, /^--tls-key takes the path of a file, not what the file holds$/],
    [{ tlsCert: join(stateDir, 'none.pem') }, 'none.pem cannot be read'],
    [{ tlsClientCa: ca.keyFile }, 'must hold a certificate'],
    [{ tlsClientCa: ca.server.certFile }, 'holds no root certificate'],
    [{ tlsClientCa: ca.certFile, auth: undefined, allowUnauthenticated: true }, 'not both'],
  ] as const) {
    await expect(startServer(whoami, { ...tlsOptions(ca), stateDir, ...given })).rejects.toThrow(
      complaint,
    );
  }
  expect(existsSync(stateDir)).toBe(false);
  const mounted = createApp({ description: 'a', run: whoami }, { tlsClientCa: ca.certFile } as any);
  await expect(mounted).rejects.toThrow('tlsClientCa is an option of serve');
});

test('troupe serve needs no secret with --tls-client-ca, and reads PEM as Windows saves it', async () => {
  const ca = authority();
  const windows = (pem: Buffer) => `\ufeff${String(pem).replaceAll('\n', '\r\n')}`;
  const cwd = folder({
    'a.mjs': "export default { description: 'a', run: (t) => t.principal }",
    cert: windows(ca.server.cert),
    key: windows(ca.server.key),
    ca: windows(Buffer.concat([ca.server.cert, ca.cert])),
  });
  const flags = 'a.mjs --tls-cert cert --tls-key key --tls-client-ca ca --grpc-port 0'.split(' ');
  const { url, kill } = await troupeServe(flags, { cwd, env: { TROUPE_SECRET: '' } });
  expect(await principalBy('GRPC', url, showing(ca, ca.issue('/CN=bob')))).toBe('cert:CN=bob');
  expect((await kill('SIGTERM')).code).toBe(0);
});
