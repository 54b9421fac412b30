import type { CommandModule } from 'yargs';
import {
  LIMIT_OPTIONS,
  LISTENER_OPTIONS,
  PUSH_OPTIONS,
  SERVER_OPTIONS,
  SERVICE_OPTIONS,
  SESSION_ARTIFACT_OPTIONS,
} from '../../transport/server/options.js';
import { CONSOLE_OPTIONS } from '../serving/console-options.js';
import { DATABASE_URL_OPTIONS } from '../database-url.js';
import { UsageError } from '../exit.js';
import { declareFlags, readFlags } from '../flags.js';
import { AGENTS_OPTIONS, GREETING_OPTIONS, SERVER_AUTH_OPTIONS } from '../options.js';

export const SERVE_FLAG_GROUPS = {
  Agent: AGENTS_OPTIONS,
  Server: { ...LISTENER_OPTIONS, ...SERVICE_OPTIONS, ...DATABASE_URL_OPTIONS, ...GREETING_OPTIONS },
  Authentication: SERVER_AUTH_OPTIONS,
  Limits: LIMIT_OPTIONS,
  'Session artifacts': SESSION_ARTIFACT_OPTIONS,
  'Push notifications': PUSH_OPTIONS,
  Console: CONSOLE_OPTIONS,
};

export const serveCommand: CommandModule<object, { files: string[] }> = {
  command: 'serve <files..>',
  describe: 'Serve an agent over A2A',
  builder(yargs) {
    for (const [group, table] of Object.entries(SERVE_FLAG_GROUPS)) {
      declareFlags(yargs, `${group}:`, table);
    }
    return yargs
      .positional('files', {
        type: 'string',
        array: true,
        demandOption: true,
        describe:
          'A module, or a YAML or JSON profile file; several, or NAME=FILE, are served under /NAME/',
      })
      .example('$0 serve agent.ts --state-dir ./state --secret-env AGENT_TOKEN', '')
      .example('$0 serve refunds.ts desk=support.yaml --state-dir ./state', '')
      .epilogue('Each flag has a variable: --state-dir is TROUPE_STATE_DIR.');
  },
  async handler(argv) {
    const flags = {
      files: argv.files,
      agent: readFlags(AGENTS_OPTIONS, argv),
      auth: readFlags(SERVER_AUTH_OPTIONS, argv),
      server: readFlags(SERVER_OPTIONS, argv),
      database: readFlags(DATABASE_URL_OPTIONS, argv),
      console: readFlags(CONSOLE_OPTIONS, argv),
      ...readFlags(GREETING_OPTIONS, argv),
    };
    const idle = ['inspect-port', 'inspect-stately-url'].find((flag) => flag in argv);
    if (idle && !flags.console.open) {
      throw new UsageError(`--${idle} does nothing without --inspect`);
    }
    const { runServer } = await import('../serving/server-process.js');
    await runServer(flags);
  },
};
