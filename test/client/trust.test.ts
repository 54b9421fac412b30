import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect as dial } from 'node:net';
import { join } from 'node:path';
import { generateAgentCardSignature } from '@a2a-js/sdk';
import { afterEach, expect, test, vi } from 'vitest';
import { connect, type ConnectOptions } from '../../index.js';
import { proxyFor } from '../../runtime/services/outbound.js';
import { folder } from '../support/files.js';
import { authority } from '../support/keys.js';
import { listen, scriptedPeer, taskIn } from '../support/peers.js';
import { failureOf, remoteAt } from '../support/remote.js';
import { SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

afterEach(() => void vi.unstubAllEnvs());

const answering = (card?: object) =>
  scriptedPeer((asked) => asked.result(taskIn('completed', 'ok')), card);
const at = (url: string, more = {}) => ({
  supportedInterfaces: [{ url, protocolBinding: 'JSONRPC', protocolVersion: '1.0', ...more }],
});

test.each<[Partial<ConnectOptions>, string]>([
  [{ endpoint: 'http://agents.invalid' }, 'must use https'],
  [{ endpoint: 'https://me:hunter2@agents.invalid' }, 'without a password, query or fragment'],
  [{ endpoint: 'https://agents.invalid/?key=hunter2' }, 'without a password, query or fragment'],
  [{ endpoint: 'https://agents.invalid/#' }, 'without a password, query or fragment'],
  [{ auth: { scheme: 'bearer' } }, 'exactly one'],
  [{ auth: { scheme: 'bearer', tokenEnv: 'A', credentialFile: 'b' } }, 'exactly one'],
  [{ auth: { scheme: 'bearer', token: 'hunter2' } as never }, 'unknown bearer auth key token'],
  [{ pollIntervalMs: 0 }, 'pollIntervalMs must be'],
  [{ timeout: 1 } as never, 'unknown option timeout'],
])('connect refuses %j at once', (options, words) => {
  const attempt = () => connect({ endpoint: 'https://agents.invalid', ...options });
  expect(attempt).toThrow(
    expect.objectContaining({ name: 'A2AConfigError', message: expect.stringContaining(words) }),
  );
  expect(attempt).not.toThrow('hunter2');
});

test.each([
  ['', '/.well-known/agent-card.json'],
  ['/team/a', '/team/a/.well-known/agent-card.json'],
  ['/team/a/', '/team/a/.well-known/agent-card.json'],
  ['/cards/a.json', '/cards/a.json'],
])('the card of "%s" is fetched once, with the credential', async (base, path) => {
  const peer = await answering();
  const remote = remoteAt(peer.url + base);
  await remote.invoke('a');
  await remote.invoke('b');
  expect(peer.cardRequests).toMatchObject([
    { path, headers: { authorization: `Bearer ${SECRET}` } },
  ]);
});

test('neither a redirect nor a card takes the credential to another origin', async () => {
  const other = await answering();
  const location = `${other.url}/.well-known/agent-card.json`;
  const moved = await listen(
    createServer((_, response) => response.writeHead(302, { location }).end()),
  );
  await expect(remoteAt(moved.url).invoke('go')).rejects.toThrow('no redirect is followed');
  const pointing = await answering(at(other.url));
  await expect(remoteAt(pointing.url).invoke('go')).rejects.toThrow('points to another origin');
  expect([other.asked, other.cardRequests]).toEqual([[], []]);
});

test('a card with no interface that we speak says what it offers', async () => {
  const peer = await answering(at('/', { protocolBinding: 'GRPC' }));
  await expect(remoteAt(peer.url).invoke('go')).rejects.toThrow('offers "GRPC 1.0"');
});

test('a preferred binding that the card lacks is passed over', async () => {
  const { url } = await answering(at('/'));
  expect((await remoteAt(url, { transports: ['http+json'] }).invoke('go')).text).toBe('ok');
});

test("the interface's tenant goes with each request, and an odd id stays one segment", async () => {
  const rpc = await answering(at('/', { tenant: 'acme' }));
  const rest = await answering(at('/api/', { tenant: 'acme', protocolBinding: 'HTTP+JSON' }));
  for (const { url } of [rpc, rest]) await remoteAt(url).getTask('../a?b');
  expect(rpc.asked[0]!.params).toEqual({ tenant: 'acme', id: '../a?b' });
  expect(rest.asked[0]!.path).toBe('/api/acme/tasks/..%2Fa%3Fb');
});

test("a credential that does not meet the card's requirements sends no message", async () => {
  const peer = await answering({
    securitySchemes: { key: { apiKeySecurityScheme: { location: 'header', name: 'X-Team' } } },
    securityRequirements: [{ schemes: { key: {} } }],
  });
  const key = { scheme: 'api_key' as const, provider: () => 'k' };
  for (const auth of [
    undefined,
    { ...key, scheme: 'bearer' as const },
    { ...key, header: 'X-Other' },
  ]) {
    const error = await failureOf(remoteAt(peer.url, { auth }).invoke('go'));
    expect([error.name, error.message]).toEqual([
      'A2AAuthError',
      expect.stringContaining('api_key in header X-Team'),
    ]);
  }
  expect(peer.asked).toEqual([]);
  await remoteAt(peer.url, { auth: key }).invoke('go');
  expect(peer.asked[0]!.headers['x-team']).toBe('k');
});

test.each([
  { scheme: 'basic', username: 'zoë' },
  { scheme: 'bearer' },
  { scheme: 'api_key', header: 'X-Team' },
] as const)('$scheme is read from its file or variable at each use', async (scheme) => {
  const secret = 'pässword-long-enough';
  const { url } = await startServer(() => 'ok', { auth: { ...scheme, secret } });
  const credentialFile = join(folder({ secret: 'the-old-secret\n' }), 'secret');
  const remote = remoteAt(url, { auth: { ...scheme, credentialFile } });
  expect((await failureOf(remote.invoke('go'))).name).toBe('A2AAuthError');
  writeFileSync(credentialFile, `\ufeff${secret}\r\n`);
  expect((await remote.invoke('go')).text).toBe('ok');

  const byVariable = remoteAt(url, { auth: { ...scheme, credentialEnv: 'PEER_SECRET' } });
  await expect(byVariable.invoke('go')).rejects.toThrow('PEER_SECRET is empty or not set');
  vi.stubEnv('PEER_SECRET', secret);
  expect((await byVariable.invoke('go')).text).toBe('ok');
});

async function tlsServer(more: (ca: ReturnType<typeof authority>) => object = () => ({})) {
  const ca = authority();
  const tls = { tlsCert: ca.server.certFile, tlsKey: ca.server.keyFile, ...more(ca) };
  return { ca, ...(await startServer((turn) => turn.principal, tls)) };
}

test('a private authority is trusted only when it is named', async () => {
  const { url, ca } = await tlsServer();
  await expect(remoteAt(url).invoke('go')).rejects.toThrow('name its certificate in caFile');
  await expect(remoteAt(url, { caFile: ca.keyFile }).invoke('go')).rejects.toThrow(
    'cannot be read as PEM',
  );
  expect((await remoteAt(url, { caFile: ca.certFile }).invoke('go')).text).toMatch(/^key:/);
});

test('a client certificate is presented', async () => {
  const { url, ca } = await tlsServer(({ certFile }) => ({
    tlsClientCa: certFile,
    auth: undefined,
  }));
  const { certFile: clientCertFile, keyFile: clientKeyFile } = ca.issue('/CN=alice');
  const invoke = (options: object) =>
    remoteAt(url, { auth: undefined, caFile: ca.certFile, ...options }).invoke('go');
  expect((await invoke({ clientCertFile, clientKeyFile })).text).toMatch(/^cert:.*alice/);
  expect((await failureOf(invoke({}))).name).toBe('A2AAuthError');
  await expect(invoke({ clientCertFile, clientKeyFile: ca.keyFile })).rejects.toThrow(
    'its own private key',
  );
});

/** It notes where it is asked to go, and goes only to the test's own server. */
async function tunnelTo(url: string) {
  const asked: string[] = [];
  const server = createServer().on('connect', ({ url: target, headers }, near) => {
    asked.push(`${target} ${headers['proxy-authorization']}`);
    const far = dial(Number(new URL(url).port), '127.0.0.1').on('error', () => near.destroy());
    near.write('HTTP/1.1 200 OK\r\n\r\n');
    near.pipe(far).pipe(near);
  });
  return { ...(await listen(server)), asked };
}

test('HTTPS_PROXY is used with its password and the private authority, unless NO_PROXY says not', async () => {
  const { url, ca } = await tlsServer();
  const proxy = await tunnelTo(url);
  vi.stubEnv('https_proxy', undefined)
    .stubEnv('no_proxy', undefined)
    .stubEnv('NO_PROXY', '127.0.0.1');
  vi.stubEnv('HTTPS_PROXY', proxy.url.replace('//', '//me:pw@'));
  await remoteAt(url, { caFile: ca.certFile }).invoke('go');
  expect(proxy.asked).toEqual([]);
  vi.stubEnv('NO_PROXY', undefined);
  await remoteAt(url, { caFile: ca.certFile }).invoke('go');
  expect(new Set(proxy.asked)).toEqual(new Set([`${new URL(url).host} Basic ${btoa('me:pw')}`]));
});

test('http_proxy is used for this machine only if it is on this machine', async () => {
  const { url } = await startServer(() => 'ok');
  const proxy = await tunnelTo(url);
  vi.stubEnv('no_proxy', undefined).stubEnv('NO_PROXY', undefined);
  vi.stubEnv('http_proxy', new URL(proxy.url).host);
  expect((await remoteAt(url).invoke('go')).text).toBe('ok');
  expect(proxy.asked).not.toEqual([]);
  vi.stubEnv('http_proxy', 'http://proxy.invalid');
  expect(proxyFor(new URL(url))).toBeUndefined();
});

const keyPair = () => generateKeyPairSync('ec', { namedCurve: 'P-256' });

test("our server's signed card is verified by its key as PEM, JWK or JWKS, and by no other", async () => {
  const [{ publicKey, privateKey }, other] = [
    keyPair(),
    keyPair().publicKey.export({ format: 'jwk' }),
  ];
  const keys = folder({
    private: privateKey.export({ format: 'pem', type: 'pkcs8' }),
    public: publicKey.export({ format: 'pem', type: 'spki' }),
  });
  const { url } = await startServer(() => 'ok', { cardSigningKey: join(keys, 'private') });
  const jwk = publicKey.export({ format: 'jwk' });
  const trusting: Partial<ConnectOptions>[] = [
    { cardKeyFile: join(keys, 'public') },
    { cardKey: jwk },
    { cardKey: { keys: [other, jwk] }, protocolVersion: '0.3' },
  ];
  for (const options of trusting)
    expect((await remoteAt(url, options).invoke('go')).text).toBe('ok');
  expect((await failureOf(remoteAt(url, { cardKey: other }).invoke('go'))).reason).toBe(
    'CARD_NOT_TRUSTED',
  );
  await expect(remoteAt(url, { cardKey: 'junk' }).invoke('go')).rejects.toThrow(
    'is not a public key',
  );
});

test('a card that was changed after the SDK signed it, or never signed, is sent nothing', async () => {
  const { publicKey, privateKey } = keyPair();
  const sign = generateAgentCardSignature(privateKey, { alg: 'ES256', kid: 'k', typ: 'JOSE' });
  const signed = await sign({ name: 'signed', ...at('/rpc') } as never);
  const call = async (card: object) => {
    const peer = await answering(card);
    const remote = remoteAt(peer.url, { cardKey: publicKey.export({ format: 'jwk' }) });
    return [
      await remote.invoke('go').then(
        ({ text }) => text,
        ({ message }) => message,
      ),
      peer.asked.length,
    ];
  };
  expect(await call(signed)).toEqual(['ok', 1]);
  expect(await call({ ...signed, ...at('/other') })).toEqual([
    expect.stringContaining('no valid signature'),
    0,
  ]);
  expect(await call({})).toEqual([expect.stringContaining('is not signed'), 0]);
});
