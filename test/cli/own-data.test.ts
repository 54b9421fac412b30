import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { hintFor } from '../../cli/client/failure.js';
import { A2ATransportError } from '../../index.js';
import { troupe } from '../support/command.js';
import { newStateDir } from '../support/files.js';
import { resultText } from '../support/rpc.js';
import { directoryStore, state } from '../support/stores.js';
import { serveTeam } from '../support/team.js';
import { auth, diarist, onStore, ownDataCommands } from './own-data.js';

ownDataCommands(directoryStore);

test('after state compact, no byte of the erased text is in the directory', async () => {
  const stateDir = newStateDir();
  const store = directoryStore(stateDir);
  const { server, bob, carol } = await serveTeam(diarist, { stateDir, auth });
  const secret = randomUUID();
  const texts = [1, 10, 100, 10_000].map((times) => `${secret} `.repeat(times));
  for (const [index, text] of texts.entries()) {
    await bob.rpc.send(text, { contextId: `${secret}-${index}` });
    await carol.rpc.send(`kept ${index}`);
  }
  await server.erase({ principal: 'user:bob' });
  await carol.erase({ taskId: (await carol.rpc.send(secret)).id });
  expect((await state(store, 'compact')).stderr).toMatch(/in use by process \d+; stop it first/);
  expect((await onStore(store, 'erase --task-id t')).stderr).toContain('have it erase with -a URL');
  await server.close();
  const traces = [secret, btoa(secret.slice(0, 33))];
  const holders = () =>
    readdirSync(stateDir).filter((file) =>
      traces.some((one) => readFileSync(join(stateDir, file)).includes(one)),
    );
  expect(holders()).toEqual(['data.mdb']);

  expect((await state(store, 'compact')).code).toBe(0);
  expect(holders()).toEqual([]);
  const { tasks } = await (
    await serveTeam(diarist, { stateDir, auth })
  ).carol.rpc.list({ includeArtifacts: true });
  expect(tasks.map(resultText)).toEqual(['kept 3', 'kept 2', 'kept 1', 'kept 0']);
});

test('erase guesses neither what to erase nor where', async () => {
  const both = {
    TROUPE_AGENT_CARD: 'http://127.0.0.1:9',
    TROUPE_DATABASE_URL: 'postgres://127.0.0.1:9/x',
  };
  const runs = await Promise.all([
    troupe(['erase', newStateDir(), '--yes']),
    troupe(['erase', newStateDir(), '--yes', '--principal', 'user:bob', '--context-id', '']),
    troupe(['erase', '--principal', 'user:bob', '--yes'], { env: both }),
  ]);
  expect(runs.map(({ code, stderr }) => [code, stderr])).toEqual([
    [2, expect.stringContaining('say what to erase')],
    [2, expect.stringContaining('context-id')],
    [2, expect.stringContaining('name just one of these')],
  ]);
});

test('with -o json, a failure on a store says its cause', async () => {
  const runs = await Promise.all([
    troupe(['erase', newStateDir(), '-o', 'json']),
    troupe(['erase', newStateDir(), '--task-id', 't', '-o', 'json']),
  ]);
  expect(runs.map(({ stdout }) => JSON.parse(stdout).error)).toMatchObject([
    { code: 'A2ACLI_ERR_USAGE', message: expect.stringContaining('say what to erase') },
    { code: 'A2ACLI_ERR_INTERNAL', message: expect.stringContaining('never been served') },
  ]);
});

test('whoever waited for a task that is erased is not told to carry on waiting', () => {
  const waited = { taskId: 't', state: 'TASK_STATE_INPUT_REQUIRED' } as const;
  const hints = ['CONNECTION_LOST', 'TASK_NOT_FOUND'].map((reason) =>
    hintFor(new A2ATransportError('x', { reason, ...waited }), true),
  );
  expect(hints).toEqual([expect.stringContaining('To carry on waiting'), undefined]);
});
