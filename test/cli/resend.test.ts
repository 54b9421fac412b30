import { readFileSync } from 'node:fs';
import { createServer, connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { launch, troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { listen, scriptedPeer, taskIn } from '../support/peers.js';
import { resultText, SECRET } from '../support/rpc.js';
import { freePort } from '../support/server.js';

const env = { TROUPE_CLIENT_SECRET: SECRET };
const AGENT = `
  import { appendFileSync } from 'node:fs';
  export default { description: 'Pays', run: () => (appendFileSync('effects', 'paid;'), 'done') };
`;

/** Passes all on to the port, but keeps back the response to the first send. */
function withholdingProxy(port: number) {
  let hasWithheld = false;
  return listen(
    createServer((near) => {
      const far = connect(port, '127.0.0.1');
      far.on('error', () => {}).on('close', () => near.end());
      near.on('data', (chunk) => {
        if (hasWithheld || !chunk.includes('POST')) return;
        hasWithheld = true;
        far.unpipe(near).resume();
      });
      near.pipe(far).pipe(near);
    }),
  );
}

test.each(['SIGKILL', 'SIGTERM'] as const)(
  'with --resend, a send that is in flight at %s gets its result, and runs once',
  async (signal) => {
    const cwd = folder({ 'agent.mjs': AGENT });
    const port = await freePort();
    const serve = () =>
      troupeServe(['agent.mjs', '--state-dir', 'state', `--port=${port}`], { cwd });
    const old = await serve();
    const { url } = await withholdingProxy(port);
    const call = launch(['send', '--resend', 'go', '-a', url, '-o', 'json'], { env });
    const finished = async () => (await old.list({ status: 'TASK_STATE_COMPLETED' })).totalSize;
    await expect.poll(finished).toBe(1);
    await old.kill(signal);
    await serve();

    const { code, stdout } = await call.ended;
    expect([code, resultText(JSON.parse(stdout).task)]).toEqual([0, 'done']);
    expect(readFileSync(join(cwd, 'effects'), 'utf8')).toBe('paid;');
  },
);

test.each([
  [['send', 'go', '--async', '--resend'], {}],
  [['task', 'retry', 't0', '--resend'], {}],
  [['chat'], { TROUPE_CLIENT_RESEND: '1' }],
])('troupe %j resends after a 429', async (args, variables) => {
  const history = [{ messageId: 'm', role: 'ROLE_USER', parts: [{ text: 'go' }] }];
  const sends: string[] = [];
  const peer = await scriptedPeer((asked) => {
    const { method, params, response } = asked;
    if (method === 'GetTask') return asked.result({ ...taskIn('failed'), history });
    if (sends.push(params.message.messageId) === 1) return response.writeHead(429).end();
    return asked.result({ task: taskIn('completed', 'done') });
  });
  const how = { env: { ...env, ...variables }, input: 'go\n' };
  expect((await launch([...args, '-a', peer.url], how).ended).code).toBe(0);
  expect(sends).toEqual([sends[0], sends[0]]);
});
