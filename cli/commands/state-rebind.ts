import type { CommandModule } from 'yargs';
import { TroupeError } from '../../machines/protocol/errors.js';
import { exit, UsageError } from '../exit.js';
import { declareFlags, readFlags } from '../flags.js';
import { AGENT_OPTIONS, REBIND_OPTIONS } from '../options.js';

export const stateRebindCommand: CommandModule<object, { dir: string; file: string }> = {
  command: 'rebind <dir> <file>',
  describe: 'Bind a state directory to an agent that has changed',
  builder: (yargs) =>
    declareFlags(declareFlags(yargs, 'Agent:', AGENT_OPTIONS), 'Decisions:', REBIND_OPTIONS)
      .positional('dir', { type: 'string', demandOption: true, describe: 'The state directory' })
      .positional('file', {
        type: 'string',
        demandOption: true,
        describe: 'A module, or a YAML or JSON profile file',
      }),
  async handler(argv) {
    const { keepPaused, failPaused, dropSessions } = readFlags(REBIND_OPTIONS, argv);
    if (keepPaused && failPaused)
      throw new UsageError('give --keep-paused or --fail-paused, not both');
    const paused = keepPaused ? 'keep' : failPaused ? 'fail' : undefined;

    const { loadAgent } = await import('../loading/agent-file.js');
    const { fingerprint } = await import('../loading/fingerprint.js');
    const { rebind } = await import('../../transport/server/rebind.js');
    const { standInFor } = await import('../../transport/server/servable.js');
    const loaded = await loadAgent(argv.file, readFlags(AGENT_OPTIONS, argv), standInFor);
    const options = { stateDir: argv.dir, binding: await fingerprint(loaded), dropSessions };
    const done = await rebind(loaded.agent, { ...options, paused });

    const lines = [
      `${argv.dir} is bound to ${argv.file}: ${done.changes.join('; ') || 'nothing had changed'}`,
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
