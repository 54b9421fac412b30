import { generateKeyPairSync } from 'node:crypto';
import { join } from 'node:path';
import { FlattenedSign, flattenedVerify } from 'jose';
import { expect, test } from 'vitest';
import { folder } from '../support/files.js';
import { scriptedPeer } from '../support/peers.js';
import { remoteAt } from '../support/remote.js';
import { startServer } from '../support/server.js';

const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const cardKey = publicKey.export({ format: 'jwk' });

async function isTrusted(card: object) {
  const { url } = await scriptedPeer(() => {}, card);
  return remoteAt(url, { cardKey })
    .getCard()
    .then(
      () => true,
      ({ reason }) => (expect(reason).toBe('CARD_NOT_TRUSTED'), false),
    );
}

async function signedOver(text: string, card: object, header = {}) {
  const signing = new FlattenedSign(Buffer.from(text)).setProtectedHeader({
    alg: 'ES256',
    ...header,
  });
  const { payload: _, ...signature } = await signing.sign(privateKey);
  return { ...card, signatures: [signature] };
}

const INTERFACES =
  '"supportedInterfaces":[{"protocolBinding":"JSONRPC","protocolVersion":"1.0","url":"/rpc"}]';
const SECURITY =
  '"securityRequirements":[{"schemes":{"key":{}}}],' +
  '"securitySchemes":{"key":{"httpAuthSecurityScheme":{"scheme":"bearer"}}}';

test.each([
  [
    'section 8.4.1, of a card that leaves its defaults out',
    `{"capabilities":{},"defaultInputModes":[],"defaultOutputModes":[],"description":"","name":"a",${SECURITY},` +
      `"skills":[{"description":"","id":"s","name":"","tags":[]}],${INTERFACES},"version":""}`,
    { skills: [{ id: 's' }] },
  ],
  [
    "section 8.4.1, of its own example's fields",
    `{"capabilities":{"streaming":false},"description":"","name":"a",${SECURITY},"skills":[],${INTERFACES}}`,
    { description: '', skills: [], capabilities: { streaming: false, extensions: [] } },
  ],
  ['the card as it is served', `{"name":"a","own":"",${SECURITY},${INTERFACES}}`, { own: '' }],
])('a signature over %s is verified, and covers what is empty', async (_, text, fields) => {
  const card = await signedOver(text, { name: 'a', ...JSON.parse(`{${SECURITY}}`), ...fields });
  expect(await isTrusted(card)).toBe(true);
  expect(await isTrusted({ ...card, securityRequirements: [] })).toBe(false);
});

test("a signature over the Python SDK's form is verified", async () => {
  const params = { big: 1e16, half: 0.5, one: 1, text: '1 "é" 2', tiny: 0.00001 };
  const text =
    '{"capabilities":{"extensions":[{"params":{"big":1e+16,"half":0.5,"one":1.0,' +
    `"text":"1 \\"\\u00e9\\" 2","tiny":1e-05},"uri":"u"}]},"name":"a",${INTERFACES}}`;
  const card = { name: 'a', description: '', capabilities: { extensions: [{ uri: 'u', params }] } };
  expect(await isTrusted(await signedOver(text, card))).toBe(true);
});

test("another signer's own name for its form changes nothing", async () => {
  const header = { canonicalization: 'JCS' };
  const card = await signedOver(`{"name":"a",${INTERFACES}}`, { name: 'a' }, header);
  expect(await isTrusted(card)).toBe(true);
});

test('our own signature covers a requirement without scopes, whichever is left on the card', async () => {
  const key = privateKey.export({ format: 'pem', type: 'pkcs8' });
  const server = await startServer(() => '', { cardSigningKey: join(folder({ key }), 'key') });
  const { headers } = server;
  const card: any = await (await fetch(`${server.url}/.well-known/agent.json`, { headers })).json();
  expect(await isTrusted(card)).toBe(true);
  expect(card.signatures).toHaveLength(3);
  for (const signature of card.signatures) {
    const changed = { ...card, securityRequirements: [], signatures: [signature] };
    expect(await isTrusted(changed)).toBe(false);
  }

  // Section 8.4.1, done by hand: this card's only default that is not required is an empty `list`.
  const sorted = (_: string, value: any) =>
    value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  const { signatures, ...signed } = card;
  const text = JSON.stringify(signed, sorted).replace('"list":[]', '');
  const payload = Buffer.from(text.replace('"required":false,', '')).toString('base64url');
  await expect(flattenedVerify({ ...signatures[0], payload }, publicKey)).resolves.toBeDefined();
});
