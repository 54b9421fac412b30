import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect } from 'node:net';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { authority, startIssuer } from '../support/keys.js';
import { overHttp } from '../support/mcp.js';
import { call, serveProfile, startModel } from '../support/model.js';
import { listen } from '../support/peers.js';
import { resultText, rpcClient, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

beforeEach(() => {
  for (const name of ['http_proxy', 'https_proxy', 'no_proxy']) {
    vi.stubEnv(name, undefined).stubEnv(name.toUpperCase(), undefined);
  }
});
afterEach(() => void vi.unstubAllEnvs());

/** A proxy that alone knows these made-up hosts, each one a server of the test's, and no other. */
async function proxyTo(hosts: Record<string, string>) {
  const asked = new Set<string>();
  const server = createServer().on('connect', ({ url: target = '' }, near) => {
    asked.add(target);
    if (!hosts[target]) return void near.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    const far = connect(Number(new URL(hosts[target]).port), '127.0.0.1');
    near.write('HTTP/1.1 200 OK\r\n\r\n');
    near.pipe(far.on('error', () => near.destroy())).pipe(near);
  });
  return { ...(await listen(server)), asked };
}

test('a model and an MCP server are reached through HTTP_PROXY', async () => {
  const model = await startModel([call('shout', { words: 'hi' }), 'ok']);
  const { mcp, url } = await overHttp();
  const proxy = await proxyTo({ 'model.invalid:80': model.baseUrl, 'mcp.invalid:80': url });
  vi.stubEnv('HTTP_PROXY', proxy.url);
  const test = { ...mcp.test, url: 'http://mcp.invalid/mcp' };
  const profile = model.profile({ baseUrl: 'http://model.invalid/v1', mcp: { test } });
  expect(resultText(await (await startServer(profile)).send('go'))).toBe('ok');
  expect(model.sent().at(-1)).toBe('tool: HI');
});

test('NO_PROXY holds for both', async () => {
  const proxy = await proxyTo({});
  vi.stubEnv('HTTP_PROXY', proxy.url).stubEnv('NO_PROXY', '127.0.0.1');
  const server = await serveProfile({ mcp: (await overHttp()).mcp }, ['ok']);
  expect(resultText(await server.send('go'))).toBe('ok');
  expect([...proxy.asked]).toEqual([]);
});

test("a proxy's refusal is named", async () => {
  vi.stubEnv('HTTP_PROXY', (await proxyTo({})).url);
  const mcp = { test: { url: 'http://mcp.invalid/mcp' } };
  await expect(serveProfile({ mcp }, [])).rejects.toThrow(/Proxy.*403/);
  const server = await serveProfile({ baseUrl: 'http://model.invalid/v1', maxRetries: 0 }, []);
  expect(statusText(await server.send('go'))).toMatch(/Proxy.*403/);
});

test("an issuer's discovery and keys are read through HTTPS_PROXY", async () => {
  const [ca, signer, issuer] = [authority(), await startIssuer(), 'https://issuer.invalid'];
  const documents = createTlsServer(ca.issue('/CN=issuer', 'DNS:issuer.invalid'), (_, response) =>
    response.end(
      JSON.stringify({ issuer, jwks_uri: `${issuer}/keys`, keys: [signer.keys[0]!.jwk] }),
    ),
  );
  const proxy = await proxyTo({ 'issuer.invalid:443': (await listen(documents)).url });
  const cwd = folder({ 'agent.mjs': "export default { description: 'd', run: () => 'in' };" });
  const flags = ['--auth', 'jwt', '--issuer', issuer, '--audience', 'agent'];
  const env = {
    HTTPS_PROXY: proxy.url,
    NODE_EXTRA_CA_CERTS: ca.certFile,
    TROUPE_SECRET: undefined,
  };
  const { url } = await troupeServe(['agent.mjs', ...flags], { cwd, env });
  const caller = rpcClient(url, { authorization: `Bearer ${await signer.token({ iss: issuer })}` });
  expect(resultText(await caller.send('go'))).toBe('in');
});
