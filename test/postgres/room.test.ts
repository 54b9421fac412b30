/** A database whose disk is full, and one that is given `--max-state-bytes`. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { databaseStore, psql } from '../support/database.js';
import { folder } from '../support/files.js';
import { resultText, stateOf } from '../support/rpc.js';

const AGENT = `
  import { existsSync } from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  export default {
    description: 'Waits, pauses or repeats',
    async run(turn) {
      while (turn.text === 'wait' && !existsSync('go')) await setTimeout(20);
      return turn.text.startsWith('pause') ? turn.inputRequired('More?') : turn.text;
    },
  };`;

function deployment(...flags: string[]) {
  const [store, cwd] = [databaseStore(), folder({ 'agent.mjs': AGENT })];
  const serve = () =>
    troupeServe(['agent.mjs', ...store.serveArgs, ...flags], { cwd, env: store.env });
  return { cwd, serve, schema: store.options.databaseSchema };
}

test('a start whose recovery finds no room serves reads, and recovers once there is some', async () => {
  const { cwd, serve, schema } = deployment('--keep-queued');
  const first = await serve();
  const [running, queued] = [
    await first.start('wait', { contextId: 'one' }),
    await first.start('next', { contextId: 'one' }),
  ];
  await first.reaches(running.id, 'working');
  await first.kill('SIGKILL');
  // As when the roster has given up on it. A row can still be changed in its page, but no table grows.
  await psql(`
    DELETE FROM ${schema}.replicas;
    UPDATE ${schema}.sessions SET owner = NULL, is_orphan = true, vacant_since = 0;
    CREATE FUNCTION ${schema}.refuse() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN RAISE disk_full; END';
    CREATE TRIGGER no_room BEFORE INSERT ON ${schema}.events FOR EACH ROW EXECUTE FUNCTION ${schema}.refuse()`);

  const server = await serve();
  expect((await server.trySend('more')).error.message).toContain('the disk is full');
  await expect.poll(() => server.output.stderr.split('commit failed').length).toBeGreaterThan(2);
  expect(stateOf(await server.get(running.id))).toBe('working');

  writeFileSync(join(cwd, 'go'), '');
  await psql(`DROP TRIGGER no_room ON ${schema}.events`);
  expect(resultText(await server.reaches(queued.id, 'completed'))).toBe('next');
  expect((await server.get(running.id)).metadata).toHaveProperty('kedi_interruption');
  expect(stateOf(await server.send('again', { contextId: 'one' }))).toBe('completed');
});

test('near --max-state-bytes finished tasks go, and at it new ones are refused until one is canceled', async () => {
  const server = await deployment('--max-state-bytes', '2MB').serve();
  const padding = 'x'.repeat(300_000);
  const earliest = await server.send(padding);
  for (let count = 0; count < 5; count++) await server.send(padding);
  expect((await server.call('GetTask', { id: earliest.id })).reason).toBe('TASK_NOT_FOUND');

  const answers: any[] = [];
  while (answers.length < 7) answers.push(await server.trySend(`pause ${padding}`));
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 200, 200, 200, 200, 429]);
  expect(answers[6].error.message).toContain('--max-state-bytes');
  expect(stateOf(await server.cancel(answers[0].result.task.id))).toBe('canceled');
  expect(stateOf(await server.send(`pause ${padding}`))).toBe('input_required');
});
