/** For the commands that either call a running server or open its store. */
import type { Argv, CommandModule } from 'yargs';
import type { OptionTable } from '../../runtime/option-kinds.js';
import { AGENT_FLAGS, type Arguments, declareClientFlags, givenFor } from '../client/flags.js';
import { OUTPUT_FLAGS } from '../client/flags.js';
import type { Action } from '../client/run.js';
import { exit, UsageError } from '../exit.js';
import { declareFlags } from '../flags.js';
import { ACCESS_OPTIONS, DATABASE_OPTIONS, type Place, placeOf } from '../state-site.js';

interface Ways {
  onServer: Action;
  onStore: (place: Place, argv: Arguments) => Promise<number>;
}

/** Nothing, for a server. What is typed comes before the variables, and neither is guessed at. */
function placeFor(argv: Arguments): Place | undefined {
  const [, dir, extra] = argv._.map(String);
  if (extra !== undefined) throw new UsageError('name one state directory at most');
  if (/^https?:/i.test(dir ?? '')) throw new UsageError('a server is named with -a URL');
  const namesStore =
    dir !== undefined || Object.values(DATABASE_OPTIONS).some(({ flag }) => flag in argv);
  const namesServer = 'agent-card' in argv || 'card-url' in argv;
  const [isServer, isStore] =
    namesServer || namesStore
      ? [namesServer, namesStore]
      : [givenFor(AGENT_FLAGS.agentCard, argv) !== undefined, !!process.env.TROUPE_DATABASE_URL];
  if (isServer !== isStore) return isStore ? placeOf(dir, argv) : undefined;
  throw new UsageError(
    'name just one of these: a server with -a URL, a state directory, or a database with ' +
      'TROUPE_DATABASE_URL or --database-url-env',
  );
}

export function serverOrStoreCommand(
  name: string,
  describe: string,
  flags: OptionTable,
  load: () => Promise<Ways>,
): CommandModule {
  const usage = `${name} [DIR | -a URL]\n\n${describe}`;
  function builder(yargs: Argv): Argv {
    declareClientFlags(yargs, usage, flags, { output: OUTPUT_FLAGS.output });
    declareFlags(yargs, 'Directory:', ACCESS_OPTIONS);
    declareFlags(yargs, 'Database, without a directory or a server:', DATABASE_OPTIONS);
    return yargs.alias('output', 'o');
  }
  return {
    command: name,
    describe,
    builder,
    async handler(argv) {
      const place = placeFor(argv);
      const { onServer, onStore } = await load();
      if (place) await exit(await onStore(place, argv));
      await (await import('../client/run.js')).runCall(argv, 1, onServer);
    },
  };
}
