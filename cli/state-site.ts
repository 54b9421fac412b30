/** Which store a command is about: the directory that it names, or else the database. */
import type { Argv } from 'yargs';
import type { Site } from '../storage/tools/site.js';
import { STORAGE_OPTIONS } from '../transport/server/storage-options.js';
import { DATABASE_URL_OPTIONS, databaseUrlFrom } from './database-url.js';
import { UsageError } from './exit.js';
import { declareFlags, readFlags } from './flags.js';

const { databaseUrlEnv, databaseUrlFile } = DATABASE_URL_OPTIONS;

export const DATABASE_OPTIONS = {
  databaseUrlEnv: {
    ...databaseUrlEnv,
    describe: "The variable that holds the database's URL; by default TROUPE_DATABASE_URL",
  },
  databaseUrlFile,
  databaseSchema: STORAGE_OPTIONS.databaseSchema,
};

export const ACCESS_OPTIONS = { allowGroupAccess: STORAGE_OPTIONS.allowGroupAccess };

export interface SiteArguments {
  dir: string | undefined;
}

export type Place =
  { stateDir: string; allowGroupAccess: boolean } | { databaseUrl: string; databaseSchema: string };

export function withSite<T>(
  yargs: Argv<T>,
  describe = 'The state directory, or a backup',
): Argv<Omit<T, 'dir'> & SiteArguments> {
  declareFlags(yargs, 'Options:', ACCESS_OPTIONS);
  declareFlags(yargs, 'Database, without a directory:', DATABASE_OPTIONS);
  return yargs.positional('dir', { type: 'string', describe });
}

/** A directory comes before the variables, so that one shell can export from it and import. */
export function placeOf(dir: string | undefined, argv: Record<string, unknown>): Place {
  if (dir !== undefined) {
    if (dir.includes('://')) {
      throw new UsageError("put the database's URL in TROUPE_DATABASE_URL, and name no directory");
    }
    const { flag } = Object.values(DATABASE_OPTIONS).find(({ flag }) => flag in argv) ?? {};
    if (flag) throw new UsageError(`give a state directory or --${flag}, not both`);
    return { stateDir: dir, ...readFlags(ACCESS_OPTIONS, argv) };
  }
  const flags = readFlags(DATABASE_OPTIONS, argv);
  const databaseUrl = databaseUrlFrom(flags);
  if (databaseUrl !== undefined) return { databaseUrl, databaseSchema: flags.databaseSchema };
  throw new UsageError(
    'name a state directory, or a database with TROUPE_DATABASE_URL or --database-url-file; see --help',
  );
}

export function siteOf(argv: SiteArguments & Record<string, unknown>): Promise<Site> {
  return siteAt(placeOf(argv.dir, argv));
}

export async function siteAt(place: Place): Promise<Site> {
  if ('stateDir' in place) {
    const { directorySite } = await import('../storage/lmdb/tools/site.js');
    return directorySite(place.stateDir, place);
  }
  const { withDatabasePeers } = await import('../transport/server/database-peers.js');
  const { DatabaseSite } = await withDatabasePeers(
    () => import('../storage/postgres/tools/site.js'),
  );
  return new DatabaseSite(place.databaseUrl, place.databaseSchema);
}
