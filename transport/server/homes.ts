import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import type { Home } from '../../storage/home.js';
import type { Access } from '../../storage/lmdb/directory-files.js';
import { StateDirectory } from '../../storage/lmdb/state-directory.js';
import { withDatabasePeers } from './database-peers.js';
import type { Settings } from './settings.js';

export type Whereabouts = Pick<Settings, 'stateDir' | 'databaseUrl' | 'databaseSchema'> & Access;

/** A shorter password would be found in ordinary words. The whole URL is a secret in any case. */
const SHORTEST_SECRET = 6;

export function isDurable({ stateDir, databaseUrl }: Whereabouts): boolean {
  return stateDir !== undefined || databaseUrl !== undefined;
}

/** Nothing, if the state is to live in memory. Changes nothing. */
export async function homeOf(where: Whereabouts, secrets: Secrets): Promise<Home | undefined> {
  const { stateDir, databaseUrl, databaseSchema } = where;
  if (databaseUrl === undefined) {
    return stateDir === undefined ? undefined : new StateDirectory(stateDir, where);
  }
  if (stateDir !== undefined) {
    throw new A2AConfigError('a state directory and a database URL are both given; use one');
  }
  if (typeof databaseUrl !== 'string') throw new A2AConfigError('databaseUrl must be some text');
  const { Database } = await withDatabasePeers(() => import('../../storage/postgres/database.js'));
  const database = await Database.find(databaseUrl, databaseSchema);
  for (const secret of database.address.secrets) {
    if (secret.length >= SHORTEST_SECRET) secrets.add(secret);
  }
  return database;
}
