import { SignJWT, UnsecuredJWT } from 'jose';
import { expect, test } from 'vitest';
import { troupe, troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { signingKey, startIssuer } from '../support/keys.js';
import { BINDINGS, officialClient } from '../support/official-clients.js';
import { message, resultText, rpcClient } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const bearer = (token: string) => ({ authorization: `Bearer ${token}` });

async function jwtServer(more = {}) {
  const issuer = await startIssuer();
  const auth = { scheme: 'jwt' as const, issuer: issuer.url, audience: 'agent' };
  const server = await startServer((turn) => turn.principal, { auth, ...more });
  const as = async (token: string | Promise<string>) => rpcClient(server.url, bearer(await token));
  const statusFor = async (token) => (await (await as(token)).call('ListTasks', {})).status;
  return { issuer, server, as, statusFor };
}

test('the principal is issuer and subject, so a renewed token keeps its tasks', async () => {
  const { issuer, as } = await jwtServer();
  const task = await (await as(issuer.token())).send('x');
  expect(resultText(task)).toBe(`jwt:${issuer.url}#alice`);
  const renewed = await as(issuer.token({ jti: 'second', aud: ['other', 'agent'] }));
  expect(await renewed.get(task.id)).toEqual(task);
  const bob = await as(issuer.token({ sub: 'bob' }));
  expect((await bob.call('GetTask', { id: task.id })).reason).toBe('TASK_NOT_FOUND');
  expect(issuer.fetches).toBe(1);
});

test('every binding takes a token, by what the card says', async () => {
  const { issuer, server } = await jwtServer({ grpcPort: 0 });
  const headers = bearer(await issuer.token());
  for (const binding of BINDINGS) {
    const client = await officialClient(binding, server.url, { headers, cardHeaders: headers });
    expect(resultText((await client.send({ message: message('x') })).task)).toMatch(/#alice$/);
    expect(JSON.stringify((await client.card()).securitySchemes)).toMatch(
      /"JWT".*openid-configuration/,
    );
  }
});

test('a token that fails any check gets 401 and the cause', async () => {
  const { issuer, server, as } = await jwtServer();
  const claims = { iss: issuer.url, aud: 'agent', sub: 'alice', exp: 9e9 };
  const publicKeyAsSecret = Buffer.from(JSON.stringify(issuer.keys[0]!.jwk));
  const cases: [string | Promise<string>, string][] = [
    [issuer.token({ exp: Math.floor(Date.now() / 1000) - 1 }), 'expired'],
    [issuer.token({ exp: undefined }), 'exp claim is missing'],
    [issuer.token({ nbf: 9e9 }), 'nbf claim'],
    [issuer.token({ aud: 'other' }), 'aud claim'],
    [issuer.token({ iss: 'https://other.test' }), 'iss claim'],
    [issuer.token({ sub: undefined }), 'sub claim is missing'],
    [issuer.token({ sub: '' }), 'sub claim'],
    [issuer.token({}, await signingKey('first')), "none of the issuer's keys"],
    [issuer.token({}, await signingKey('unknown')), "none of the issuer's keys"],
    [new UnsecuredJWT(claims).encode(), 'not signed'],
    [
      new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).sign(publicKeyAsSecret),
      'not signed',
    ],
    ['junk', 'malformed'],
  ];
  for (const [token, cause] of cases) {
    const { status, headers, error } = await (await as(token)).trySend('x');
    expect([status, headers.get('www-authenticate'), error.message]).toEqual([
      401,
      'Bearer realm="a2a"',
      expect.stringContaining(cause),
    ]);
  }
  expect(server.logged).toEqual([]);
});

test.each(['second', 'first', undefined])(
  'a new key with the id %s works at once, and ends the old',
  async (kid) => {
    const { issuer, statusFor } = await jwtServer();
    const old = await issuer.token();
    expect(await statusFor(old)).toBe(200);
    issuer.keys = [await signingKey(kid)];
    expect([await statusFor(issuer.token()), await statusFor(old)]).toEqual([200, 401]);
  },
);

test('a token that names no key is tried against each', async () => {
  const { issuer, statusFor } = await jwtServer();
  issuer.keys = [await signingKey(), await signingKey()];
  expect(await statusFor(issuer.token({}, issuer.keys[1]))).toBe(200);
  expect(await statusFor(issuer.token({ aud: 'other' }, issuer.keys[1]))).toBe(401);
});

test('an issuer that is down gives 503 only for keys not yet known, and is asked again', async () => {
  const { issuer, server, statusFor } = await jwtServer();
  issuer.down = true;
  expect(await statusFor(issuer.token())).toBe(503);
  expect(server.logged).toMatchObject([{ level: 'error', msg: expect.stringContaining('keys') }]);
  issuer.down = false;
  expect(await statusFor(issuer.token())).toBe(200);
  issuer.down = true;
  expect(await statusFor(issuer.token())).toBe(200);
});

test('an issuer that cannot be used stops the start', async () => {
  const { url } = await startIssuer();
  for (const [given, complaint] of [
    [{ issuer: `${url}/` }, 'must match it exactly'],
    [{ issuer: `${url}/realm` }, 'HTTP 404'],
    [{ issuer: 'a name' }, '--issuer must be an https URL'],
    [{ jwksUrl: 'http://keys.test' }, '--jwks-url must be an https URL'],
    [{ audience: undefined }, 'needs an issuer and an audience'],
    [{ jwksUri: url }, 'did you mean jwksUrl'],
  ] as any) {
    const auth = { scheme: 'jwt', issuer: url, audience: 'agent', ...given };
    await expect(startServer(() => '', { auth })).rejects.toThrow(complaint);
  }
});

test('troupe serve takes --auth jwt, with --jwks-url in place of discovery', async () => {
  const issuer = await startIssuer();
  const cwd = folder({ 'a.mjs': "export default { description: 'a', run: (t) => t.principal }" });
  const how = { cwd, env: { TROUPE_SECRET: '' } };
  const flags = ['a.mjs', '--auth', 'jwt', '--issuer', 'acme', '--jwks-url', `${issuer.url}/keys`];
  expect((await troupe(['serve', ...flags], how)).stderr).toContain(
    'needs --issuer and --audience',
  );
  const { url } = await troupeServe([...flags, '--audience', 'agent'], how);
  const client = rpcClient(url, bearer(await issuer.token({ iss: 'acme' })));
  expect(resultText(await client.send('x'))).toBe('jwt:acme#alice');
});
