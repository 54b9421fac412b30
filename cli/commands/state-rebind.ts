import { statSync } from 'node:fs';
import type { CommandModule } from 'yargs';
import { TroupeError } from '../../machines/protocol/errors.js';
import { exit, UsageError } from '../exit.js';
import { declareFlags, readFlags } from '../flags.js';
import { AGENT_OPTIONS, REBIND_OPTIONS } from '../options.js';
import { placeOf, withSite } from '../state-site.js';

const isDirectory = (path: string): boolean =>
  statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

interface Paths {
  dir: string | undefined;
  file: string | undefined;
}

export const stateRebindCommand: CommandModule<object, Paths> = {
  command: 'rebind [dir] [file]',
  describe: 'Bind a state directory or a database to an agent that has changed',
  builder: (yargs) =>
    withSite(
      declareFlags(declareFlags(yargs, 'Agent:', AGENT_OPTIONS), 'Decisions:', REBIND_OPTIONS),
      'The state directory; left out for a database',
    ).positional('file', { type: 'string', describe: 'A module, or a YAML or JSON profile file' }),
  async handler(argv) {
    // yargs fills its positionals from the left, and here the first is the one that may be missing.
    const [dir, file] = argv.file === undefined ? [undefined, argv.dir] : [argv.dir, argv.file];
    if (file === undefined || (dir === undefined && isDirectory(file))) {
      throw new UsageError("name the agent's file: troupe state rebind [DIR] FILE");
    }
    const place = placeOf(dir, argv);
    const { keepPaused, failPaused, dropSessions } = readFlags(REBIND_OPTIONS, argv);
    if (keepPaused && failPaused)
      throw new UsageError('give --keep-paused or --fail-paused, not both');
    const paused = keepPaused ? 'keep' : failPaused ? 'fail' : undefined;

    const { loadAgent, openAgentFile } = await import('../loading/agent-file.js');
    const { fingerprint } = await import('../loading/fingerprint.js');
    const { rebind } = await import('../../transport/server/rebind.js');
    const { standInFor } = await import('../../transport/server/servable.js');
    const { typedIn } = await import('../loading/typed-paths.js');
    const folder = process.cwd();
    const agent = readFlags(AGENT_OPTIONS, argv);
    const loaded = await loadAgent(await openAgentFile(file, agent.model), agent, standInFor);
    const options = { ...typedIn(folder, place), binding: await fingerprint(loaded), dropSessions };
    const done = await rebind(loaded.agent, { ...options, paused });

    const name = 'stateDir' in place ? place.stateDir : `schema ${place.databaseSchema}`;
    const lines = [
      `${name} is bound to ${file}: ${done.changes.join('; ') || 'nothing had changed'}`,
      done.pausedTasks > 0 &&
        `${failPaused ? 'failed' : 'kept'} ${done.pausedTasks} paused task(s)`,
      dropSessions && `dropped ${done.droppedSessions} session(s)`,
    ];
    process.stdout.write(`${lines.filter(Boolean).join('\n')}\n`);
    if (done.unreleased) {
      throw new TroupeError(
        `what ${done.unreleased.length} of them held may not have been released, such as a subagent's ` +
          `task; the log above says why, and troupe state export shows the memo of each`,
      );
    }
    await exit(0);
  },
};
