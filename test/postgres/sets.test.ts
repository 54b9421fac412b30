import { expect, onTestFinished, test } from 'vitest';
import { inShell } from '../support/command.js';
import { newDatabase, psql } from '../support/database.js';
import { resultText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import { counting, startSet } from '../support/sets.js';

const agents = { one: counting('one'), 'Number-2': counting('two') };
const session = { contextId: 'c' };

function newSetDatabase() {
  const where = newDatabase();
  const schemas = ['one', 'number_2'].map((name) => `${where.databaseSchema}__${name}`);
  onTestFinished(async () => {
    await psql(`DROP SCHEMA IF EXISTS ${schemas.join()} CASCADE`);
  });
  return where;
}

test('replicas of a set share each agent, in a schema of its own', async () => {
  const where = newSetDatabase();
  const [a, b] = [await startSet(agents, where), await startSet(agents, where)];
  expect(resultText(await a.at('one').send('hi', session))).toBe('one 1');
  expect(resultText(await b.at('one').send('hi', session))).toBe('one 2');
  expect(resultText(await b.at('Number-2').send('hi', session))).toBe('two 1');
  expect(await psql(`SELECT FROM ${where.databaseSchema}__number_2.tasks`)).toHaveLength(1);
  await expect(startServer(agents.one, where)).rejects.toThrow('a set of agents (number_2, one)');
  const env = { TROUPE_DATABASE_URL: where.databaseUrl };
  const info = await inShell(`troupe state info --database-schema ${where.databaseSchema}`, {
    env,
  });
  expect(info.stderr).toMatch(/--database-schema one of: \w+__number_2, \w+__one/);
});

test("the refusal's advice takes one agent's schema into a set", async () => {
  const where = newSetDatabase();
  const alone = await startServer(agents.one, where);
  await alone.send('hi', session);
  await alone.close();
  const { message } = await startSet(agents, where).catch((error) => error);
  const [, copy, drop] = /(troupe state export .*NAME) .*(DROP SCHEMA .*)/.exec(message)!;
  const env = { TROUPE_DATABASE_URL: where.databaseUrl };
  expect(await inShell(copy!.replace('NAME', 'one'), { env })).toMatchObject({ code: 0 });
  await psql(drop!);
  const { at } = await startSet(agents, where);
  expect(resultText(await at('one').send('hi', session))).toBe('one 2');
});

test('a name that is too long for a schema is refused', async () => {
  const where = { ...newDatabase(), databaseSchema: 'x'.repeat(46) };
  await expect(startSet(agents, where)).rejects.toThrow('shorten one or --database-schema');
});
