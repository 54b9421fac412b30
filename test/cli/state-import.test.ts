import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { copyDirectory } from '../fixtures/every-kind.js';
import { describeMoving } from '../storage/moving.js';
import { inShell, troupe } from '../support/command.js';
import { folder, ROOT } from '../support/files.js';
import { directoryStore } from '../support/stores.js';

describeMoving(directoryStore);

function withState() {
  const cwd = folder();
  copyDirectory(join(ROOT, 'test', 'fixtures', 'format-2', 'steps'), join(cwd, 'state'));
  return cwd;
}

test('an import reads a pipe or a file, and clears away what a killed one left', async () => {
  const cwd = withState();
  mkdirSync(join(cwd, 'mounted', '.copy.partial-abc'), { recursive: true, mode: 0o700 });
  const script = `troupe state export state | tee state.jsonl | troupe state import new &&
    troupe state import mounted --file state.jsonl -o json`;
  const [piped, json] = (await inShell(script, { cwd })).stdout.split('\n');
  expect(piped).toMatch(/^new holds 9 task\(s\), 7 session\(s\) and 9 receipt/);
  expect(JSON.parse(json!)).toMatchObject({ tasks: 9, withheld: { webhooks: 0 } });
  expect(readdirSync(join(cwd, 'mounted')).sort()).toEqual([
    'data.mdb',
    'troupe.json',
    'troupe.lock',
  ]);
});

test.each([
  ['import notes.txt', 2, 'notes.txt is a file, not a directory to import into'],
  ['import new --file missing', 1, 'nothing was imported: ENOENT'],
  ['import . --file state.jsonl', 1, 'nothing is ever overwritten'],
  ['info', 2, 'name a state directory, or a database with TROUPE_DATABASE_URL'],
  ['verify state --database-schema x', 2, 'give a state directory or --database-schema, not both'],
  ['export postgres://u:hunter2@db/x', 2, "put the database's URL in TROUPE_DATABASE_URL"],
  ['rebind state', 2, "name the agent's file"],
  ['backup copy', 2, 'For a database use pg_dump'],
  ['backup postgres://u:hunter2@db/x copy', 2, 'For a database use pg_dump'],
  ['restore', 2, 'For a database use pg_restore'],
])('troupe state %s says what to do', async (words, status, advice) => {
  const cwd = withState();
  writeFileSync(join(cwd, 'notes.txt'), 'mine');
  await inShell('troupe state export state > state.jsonl', { cwd });
  const { code, stderr } = await troupe(['state', ...words.split(' ')], { cwd });
  expect([code, stderr]).toEqual([status, expect.stringContaining(advice)]);
  expect(stderr).not.toContain('hunter2');
  expect(readdirSync(cwd).sort()).toEqual(['notes.txt', 'state', 'state.jsonl']);
});
