/**
 * One agent's state and a set's are never taken for each other. Either start would work, on a new
 * and empty store, and every task would seem to be lost.
 */
import { join } from 'node:path';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import { type Home, memberSchema } from '../../storage/home.js';
import { isStateDirectory } from '../../storage/lmdb/directory-files.js';
import { shellWord, TROUPE } from '../../storage/shell.js';
import { homeOf, type Whereabouts } from './homes.js';

/** Refuses the place of a set, if one agent that was served alone has its state there. */
export async function checkIsForSet(where: Whereabouts, secrets: Secrets): Promise<void> {
  const { stateDir, databaseSchema } = where;
  const refuse = (place: string, flag: string, how: string): never => {
    throw new A2AConfigError(
      `${place} holds the state of an agent that was served alone. Choose another ${flag}, or ` +
        `stop that agent and take its state into the set, with its name for NAME: ${how}`,
    );
  };
  if (stateDir !== undefined) {
    if (!isStateDirectory(stateDir)) return;
    const inside = `cd ${shellWord(stateDir.replace(/^-/, './-'))}`;
    const how = `(${inside} && mkdir -m 700 NAME && mv *.mdb troupe.* NAME)`;
    refuse(`state directory ${stateDir}`, '--state-dir', how);
  }
  const home = await homeOf(where, secrets);
  if (!home?.binding) return;
  const copy =
    `${TROUPE} state export --with-secrets --database-schema ${databaseSchema} | ` +
    `${TROUPE} state import --database-schema ${memberSchema(databaseSchema, '')}NAME`;
  refuse(
    home.name,
    '--database-schema',
    `${copy} (in lower case, with _ for -, and with TROUPE_DATABASE_URL set). Only once that has ` +
      `worked, drop the old tables; if their schema holds no others: DROP SCHEMA ${databaseSchema} CASCADE`,
  );
}

/** Refuses the home of an agent that is served alone, if it is new and a set has its state there. */
export async function checkIsForOne(home: Home, where: Whereabouts): Promise<void> {
  const names = home.binding ? [] : await home.members();
  const [name] = names;
  if (name === undefined) return;
  const own =
    where.stateDir === undefined
      ? `--database-schema ${memberSchema(where.databaseSchema, name)}`
      : `--state-dir ${shellWord(join(where.stateDir, name))}`;
  throw new A2AConfigError(
    `${home.name} holds the state of a set of agents (${names.join(', ')}). To keep one under its ` +
      `name, serve it as ${name}=FILE (in a program, { ${name}: agent }); to serve it alone, give ${own}`,
  );
}
