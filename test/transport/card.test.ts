import { createPublicKey, generateKeyPairSync } from 'node:crypto';
import { join } from 'node:path';
import { verifyAgentCardSignature } from '@a2a-js/sdk';
import { expect, test, vi } from 'vitest';
import { folder } from '../support/files.js';
import { startServer } from '../support/server.js';

const CARD = '/.well-known/agent-card.json';
const agent = {
  description: 'Short',
  extendedCard: {
    description: 'Long',
    skills: [{ id: 'agent', name: 'More', description: 'Staff' }],
  },
  run: () => '',
};

const fetchCard = ({ url, headers }, more = {}) =>
  fetch(url + CARD, { headers: { ...headers, ...more } });
const cardOf = async (server, more = {}): Promise<any> => (await fetchCard(server, more)).json();
const NO_VERSION = { 'a2a-version': '' };

test.each([
  [
    { grpcPort: 0, grpcPublicAddress: 'grpc.agents.test:443' },
    [
      'JSONRPC 1.0 https://agents.test/a2a',
      'HTTP+JSON 1.0 https://agents.test/rest',
      'GRPC 1.0 grpc.agents.test:443',
      'JSONRPC 0.3 https://agents.test/a2a',
    ],
  ],
  [{ rest: false, legacy: false }, ['JSONRPC 1.0 https://agents.test/a2a']],
])('with %j the card lists what is served, best first', async (options, interfaces) => {
  const card = await cardOf(
    await startServer(agent, { publicUrl: 'https://agents.test', ...options }),
  );
  expect(
    card.supportedInterfaces.map(
      (one) => `${one.protocolBinding} ${one.protocolVersion} ${one.url}`,
    ),
  ).toEqual(interfaces);
});

test('a card asked for without a version is the 1.0 card plus the fields of 0.3', async () => {
  const auth = { scheme: 'api_key' as const, apiKey: 'key' };
  const server = await startServer(agent, { auth, publicCard: true });
  const [pure, both] = [await cardOf(server), await cardOf(server, NO_VERSION)];
  expect(pure).not.toHaveProperty('url');
  expect(both).toMatchObject(pure);
  expect(both).toMatchObject({
    url: `${server.url}/a2a`,
    protocolVersion: '0.3.0',
    preferredTransport: 'JSONRPC',
    supportsAuthenticatedExtendedCard: true,
    securitySchemes: { api_key: { type: 'apiKey', in: 'header', name: 'X-API-Key' } },
    security: [{ api_key: [] }],
  });
  expect(await (await fetch(`${server.url}/.well-known/agent.json`)).json()).toEqual(both);
  const { headers } = await fetchCard(server);
  expect(headers.get('vary')).toBe('A2A-Version');
  expect(headers.get('etag')).not.toBe((await fetchCard(server, NO_VERSION)).headers.get('etag'));
  expect(await cardOf(await startServer(agent, { legacy: false }), NO_VERSION)).not.toHaveProperty(
    'url',
  );
});

test("the extended card's text is not on the public card, and replaces a skill of the same id", async () => {
  const server = await startServer(agent, { publicCard: true });
  expect(await (await fetch(server.url + CARD)).text()).not.toMatch(/Long|Staff/);
  expect((await server.call('GetExtendedAgentCard', {}, { authorization: '' })).status).toBe(401);
  expect((await server.result('GetExtendedAgentCard', {})).skills).toMatchObject([
    { name: 'More' },
  ]);
});

const pem = ({ privateKey }) => privateKey.export({ type: 'pkcs8', format: 'pem' });
const ec = (namedCurve: string) => generateKeyPairSync('ec', { namedCurve });
const jwk = JSON.stringify({ ...ec('P-384').privateKey.export({ format: 'jwk' }), kid: 'mine' });
const signedWith = (key: string) =>
  startServer(agent, { cardSigningKey: join(folder({ key }), 'key') });

test.each([
  [{ alg: 'ES256' }, pem(ec('P-256'))],
  [{ alg: 'EdDSA' }, pem(generateKeyPairSync('ed25519'))],
  [{ alg: 'RS256' }, pem(generateKeyPairSync('rsa', { modulusLength: 2048 }))],
  [{ alg: 'ES384', kid: 'mine' }, `\ufeff${jwk}\r\n`],
])('the official SDK verifies cards signed with %j, and no changed one', async (expected, key) => {
  vi.spyOn(console, 'debug').mockImplementation(() => {});
  const server = await signedWith(key);
  const verify = verifyAgentCardSignature(async (kid, jku) => {
    const { keys }: any = await (await fetch(jku!)).json();
    expect(keys).toMatchObject([{ kid, ...expected }]);
    expect(keys[0]).not.toHaveProperty('d');
    return createPublicKey({ key: keys[0], format: 'jwk' });
  });
  const card = await cardOf(server);
  await verify(card);
  await verify(await cardOf(server, NO_VERSION));
  await verify(await server.result('GetExtendedAgentCard', {}));
  await expect(verify({ ...card, securitySchemes: {} })).rejects.toThrow('No valid signatures');
  const etag = (await fetchCard(server)).headers.get('etag');
  const revalidating = { 'if-none-match': etag, 'cache-control': 'max-age=0' };
  expect((await fetchCard(server, revalidating)).status).toBe(304);
});

test.each([
  [
    'a public key',
    ec('P-256').publicKey.export({ type: 'spki', format: 'pem' }),
    'private key, as PEM or JWK',
  ],
  [
    'a broken JWK',
    jwk.slice(0, -1),
    /key must hold an unencrypted private key, as PEM or JWK, in UTF-8$/,
  ],
  ['a key that cannot sign', pem(generateKeyPairSync('x25519')), 'must be a P-256'],
  ['a short RSA key', pem(generateKeyPairSync('rsa', { modulusLength: 1024 })), '2048 bits'],
])('%s is refused as a signing key', async (_, key, complaint) => {
  await expect(signedWith(key)).rejects.toThrow(complaint);
});
