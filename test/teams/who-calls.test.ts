import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { readCredentialsFile } from '../../cli/serving/credentials-file.js';
import { type AuthFunction, defineAgent, serve } from '../../index.js';
import { deferred } from '../../runtime/deferred.js';
import { testAgent } from '../../testing/index.js';
import { folder, newStateDir } from '../support/files.js';
import { startIssuer } from '../support/keys.js';
import { overHttp } from '../support/mcp.js';
import { answerWith, call, calls, notingTool, startModel } from '../support/model.js';
import { BINDINGS, officialClient } from '../support/official-clients.js';
import { message, resultText, rpcClient, SECRET, stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { serveTeam, TEAM, teamAuth } from '../support/team.js';

const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const tellsCaller = (turn) => JSON.stringify(turn.caller);
const callerIn = (task) => JSON.parse(resultText(task));

describe('the credentials file', () => {
  const read = (more: string) =>
    readCredentialsFile(
      join(folder({ f: `- principal: a\n  secret_env: A\n  ${more}\n` }), 'f'),
    )[0];

  test.each([
    ['roles: [x, Finance Team]', { roles: ['x', 'Finance Team'] }],
    ['roles: admin', { roles: ['admin'] }],
    ['roles:', { roles: [] }],
    ['tokens_per_day: 0', { tokensPerDay: 0 }],
    ['tokens_per_day: 1,500,000', { tokensPerDay: 1_500_000 }],
  ])('takes %s', (line, wanted) => expect(read(line)).toMatchObject(wanted));

  test.each([
    ['roles: a, b', 'write [a, b]'],
    ['roles: [{ a: b }]', 'each of roles must be the name of a role'],
    ['role: a', 'did you mean roles?'],
    ['tokens_per_day: 1.500', 'whole number'],
    ['tokens_per_day: -1', 'whole number'],
  ])('refuses %s, and says why', (line, cause) => expect(() => read(line)).toThrow(cause));
});

describe('turn.caller', () => {
  test('has the roles of the credential on every binding', async () => {
    const { server } = await serveTeam(tellsCaller, { grpcPort: 0 });
    const headers = bearer('dana-secret');
    for (const binding of BINDINGS) {
      const client = await officialClient(binding, server.url, { headers, cardHeaders: headers });
      const { task } = await client.send({ message: message('x') });
      expect(callerIn(task)).toEqual({ principal: 'user:dana', roles: TEAM.dana, claims: {} });
    }
  });

  test('is a copy, so that no turn can give a role to the next', async () => {
    const { carol } = await serveTeam((turn) => (turn.caller.roles as string[]).push('admin'));
    await carol.invoke('x');
    expect((await carol.invoke('x')).data).toBe(1);
  });

  test.each([
    ['groups', { groups: ['a', 7, 'b c'] }, ['a', 'b c']],
    ['groups', { groups: 'not admin' }, ['not admin']],
    ['scope', { scope: 'a b' }, ['a', 'b']],
    ['realm_access.roles', { realm_access: { roles: ['a'] } }, ['a']],
    ['https://acme.test/roles', { 'https://acme.test/roles': ['a'] }, ['a']],
    ['groups', { roles: ['admin'] }, []],
    [undefined, { roles: ['admin'] }, []],
  ])('takes roles from the claim %s of %j', async (rolesClaim, claims, roles) => {
    const issuer = await startIssuer();
    const auth = { scheme: 'jwt' as const, issuer: issuer.url, audience: 'agent', rolesClaim };
    const { url } = await startServer(tellsCaller, { auth });
    const caller = callerIn(await rpcClient(url, bearer(await issuer.token(claims))).send('x'));
    expect(caller.roles).toEqual(roles);
    expect(caller.claims).toMatchObject({ ...claims, sub: 'alice' });
  });

  test('is as it was in a resumed turn, and no token is stored', async () => {
    const issuer = await startIssuer();
    const auth = { scheme: 'jwt' as const, issuer: issuer.url, audience: 'agent', rolesClaim: 'r' };
    const agent = defineAgent({
      description: 'Waits',
      resumable: true,
      run: async (turn) => (await turn.ask('go on', 'Go on?'), tellsCaller(turn)),
    });
    const stateDir = newStateDir();
    const first = await startServer(agent, { auth, stateDir });
    const token = await issuer.token({ r: ['then'], team: 'ops' });
    const { id } = await rpcClient(first.url, bearer(token)).send('x');
    await first.close();
    const stored = readFileSync(join(stateDir, 'data.mdb'), 'latin1');
    expect(stored).toContain('"team":"ops"');
    expect(token.split('.').filter((piece) => stored.includes(piece))).toEqual([]);

    const { url } = await startServer(agent, { auth, stateDir });
    const later = rpcClient(url, bearer(await issuer.token({ r: ['now'] })));
    const caller = callerIn(await later.send('yes', { taskId: id }));
    expect(caller).toMatchObject({ roles: ['then'], claims: { team: 'ops' } });
  });

  test('is that of the latest message in a new turn, and lasts through the credential of a host', async () => {
    const agent = await testAgent({
      description: 'Pauses twice',
      run(turn) {
        const seen = [...((turn.memo as string[]) ?? []), ...turn.caller.roles];
        if (seen.length === 1) return turn.inputRequired('More?', seen);
        return seen.length === 2 ? turn.authRequired('Sign in', seen) : seen.join();
      },
    });
    onTestFinished(() => agent.close());
    const { id } = await agent.as('user:bob', { roles: ['old'] }).send('x');
    await agent.as('user:bob', { roles: ['new'] }).answer(id, 'y');
    expect((await agent.resume(id, 'token')).text).toBe('old,new,new');
  });

  test('is that of the retry when a failed task keeps its steps', async () => {
    const agent = await testAgent({
      description: 'Fails for a role',
      resumable: true,
      run: (turn) => (turn.caller.roles.length > 0 ? Promise.reject(new Error('no')) : 'no role'),
    });
    onTestFinished(() => agent.close());
    const { id } = await agent.as('user:bob', { roles: ['revoked'] }).send('x');
    expect((await agent.as('user:bob').retryTask(id, { keepSteps: true })).text).toBe('no role');
  });
});

describe('auth as a function', () => {
  const auth: AuthFunction = async ({ headers }) => {
    const key = String(headers['x-session']);
    if (key === 'makes-it-crash') throw new Error(`could not look up ${key}`);
    if (key === 'odd') return { principal: 'eve', role: 'admin' };
    return key === 'good' && { principal: 'eve', roles: ['a'], claims: { team: 'ops' } };
  };

  test('gives the caller on every binding', async () => {
    const { url } = await startServer(tellsCaller, { auth, grpcPort: 0 });
    const headers = { 'x-session': 'good' };
    for (const binding of BINDINGS) {
      const client = await officialClient(binding, url, { headers, cardHeaders: headers });
      const { task } = await client.send({ message: message('x') });
      expect(callerIn(task)).toEqual({
        principal: 'user:eve',
        roles: ['a'],
        claims: { team: 'ops' },
      });
    }
  });

  test('refuses with 401, and crashes with 503 and a log line that has no credential', async () => {
    const { url, logged } = await startServer(tellsCaller, { auth });
    const send = (key: string) => rpcClient(url, { 'x-session': key }).trySend('x');
    expect((await send('bad')).status).toBe(401);
    expect(logged).toEqual([]);
    const crashed = await send('makes-it-crash');
    expect([crashed.status, crashed.headers.get('retry-after')]).toEqual([503, '1']);
    expect(crashed.error.message).not.toContain('look up');
    expect((await send('odd')).status).toBe(503);
    expect(logged.map(({ stack }) => stack.split('\n')[0])).toEqual([
      'Error: could not look up [redacted]',
      expect.stringContaining('did you mean roles?'),
    ]);
  });

  test('gives 503 once it has taken ten seconds', async () => {
    const asked = deferred();
    const hangs: AuthFunction = () => (asked.resolve(), new Promise(() => {}));
    const { url, logged } = await startServer(tellsCaller, { auth: hangs });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    const sent = rpcClient(url).trySend('x');
    await asked.promise;
    await vi.advanceTimersByTimeAsync(10_000);
    expect((await sent).status).toBe(503);
    expect(logged[0].stack).toContain('it took over 10000 ms');
  });
});

describe('a required role', () => {
  test('of the server keeps out of every route whoever has none of them', async () => {
    const requireRole = ['writer', 'finance'];
    const { server, bob, fred, alice } = await serveTeam(() => 'ok', { requireRole, grpcPort: 0 });
    for (const member of [bob, fred]) expect((await member.invoke('x')).text).toBe('ok');
    await expect(alice.invoke('x')).rejects.toThrow(/403.*needs the role "writer" or "finance"/);
    const how = { headers: bearer('alice-secret'), cardHeaders: bearer('bob-secret') };
    for (const binding of BINDINGS) {
      const client = await officialClient(binding, server.url, how);
      await expect(client.send({ message: message('x') })).rejects.toThrow('needs the role');
    }
    expect((await fetch(`${server.url}/metrics`, how)).status).toBe(403);
  });

  test('that nobody can have stops the start', async () => {
    const agent = { description: 'x', run: () => 'ok' };
    const options = { port: 0, allowUnauthenticated: true, requireRole: ['a'] };
    await expect(serve(agent, options)).rejects.toThrow('would refuse everyone');
  });

  test('of the served profile refuses a message before any task is made', async () => {
    const model = await startModel(['ok']);
    const { bob, carol } = await serveTeam(model.profile({ requireRole: 'writer' }));
    expect(await carol.rpc.trySend('x')).toMatchObject({ status: 403, reason: 'ROLE_REQUIRED' });
    expect((await carol.listTasks()).totalSize).toBe(0);
    expect((await bob.invoke('x')).text).toBe('ok');
  });

  test.each([false, true])(
    'hides a tool, an MCP server and a subagent, which cannot be called by name (resumable: %s)',
    async (resumable) => {
      const [write, mcp, remote] = [notingTool(), await overHttp(), await startServer(() => 'far')];
      const requireRole = 'writer';
      const ran: string[] = [];
      const wanted = () =>
        calls(
          ['write', {}],
          ['shout', { words: 'a' }],
          ['near', { task: 'a' }],
          ['far', { task: 'a' }],
        );
      const model = await startModel([wanted(), 'ok', wanted(), 'ok']);
      const profile = model.profile({
        resumable,
        tools: { read: notingTool().tool, write: { ...write.tool, requireRole } },
        mcp: { test: { ...mcp.mcp.test, tools: ['shout'], requireRole } },
        subagents: {
          near: { description: 'Near', requireRole, run: () => void ran.push('near') },
          far: {
            kind: 'profile',
            description: 'Far',
            requireRole,
            a2a: { endpoint: remote.url, auth: { scheme: 'bearer', provider: () => SECRET } },
          },
        },
      });
      const { bob, carol } = await serveTeam(profile);
      const offered = () => model.toolNames().filter((name) => !name.endsWith('_artifact'));
      const remoteTasks = async () => (await remote.call('ListTasks', {})).result.totalSize;

      await carol.invoke('x');
      expect(offered()).toEqual(['read']);
      expect(model.sent().slice(2)).toEqual(
        Array(4).fill(expect.stringContaining('unavailable tool')),
      );
      expect([write.ran, ran, await remoteTasks()]).toEqual([[], [], 0]);

      await bob.invoke('x');
      expect(offered()).toEqual(['read', 'write', 'shout', 'near', 'far', 'answer_subagent']);
      expect(model.sent().join()).not.toContain('unavailable tool');
      expect([write.ran, ran, await remoteTasks()]).toEqual([[{}], ['near'], 1]);
    },
  );

  test("holds for the tools of a subagent's own model", async () => {
    const write = notingTool();
    const model = await startModel([call('child', { task: 'a' }), call('write'), 'no', 'ok']);
    const child = model.profile({ tools: { write: { ...write.tool, requireRole: 'writer' } } });
    const { carol } = await serveTeam(model.profile({ subagents: { child } }));
    await carol.invoke('x');
    expect(model.toolNames(1)).not.toContain('write');
    expect(write.ran).toEqual([]);
  });

  test('that is lost during a pause stops the call, and cancels the child that waited', async () => {
    const [write, abandoned] = [notingTool(), [] as unknown[]];
    const asker = {
      description: 'Asks',
      requireRole: 'writer',
      run: (turn) => (turn.memo ? 'went on' : turn.inputRequired('Which?', 'held')),
      abandon: (memo) => abandoned.push(memo),
    };
    let answer;
    const model = await startModel([
      call('asker', { task: 'a' }),
      (request) => ((answer = answerWith('this')(request)), call('write')),
      () => answer,
      'ok',
    ]);
    const profile = model.profile({
      tools: { write: { ...write.tool, requireRole: 'writer' } },
      subagents: { asker, other: { description: 'Other', run() {} } },
      approve: ['write'],
    });
    const stateDir = newStateDir();
    const before = await serveTeam(profile, { stateDir });
    const { id } = await before.bob.rpc.send('x');
    await before.server.close();
    const { bob } = await serveTeam(profile, { stateDir, auth: teamAuth({ bob: [] }) });
    expect(stateOf(await bob.rpc.send('yes', { taskId: id }))).toBe('completed');
    expect(model.sent().at(-1)).toContain('may no longer use asker');
    expect([write.ran, abandoned]).toEqual([[], ['held']]);
  });
});
