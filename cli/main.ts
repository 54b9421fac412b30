#!/usr/bin/env node
import { createRequire } from 'node:module';
import yargs from 'yargs';
import { commandWords } from './client/flags.js';
import { callCommands } from './commands/calls.js';
import { chartCommand } from './commands/chart.js';
import { completionCommand } from './commands/completion.js';
import { devCommand } from './commands/dev.js';
import { initCommand } from './commands/init.js';
import { inspectCommand } from './commands/inspect.js';
import { ownDataCommands } from './commands/own-data.js';
import { serveCommand } from './commands/serve.js';
import {
  stateBackupCommand,
  stateCompactCommand,
  stateRestoreCommand,
} from './commands/state-copy.js';
import { stateExportCommand } from './commands/state-export.js';
import { stateImportCommand } from './commands/state-import.js';
import { stateInfoCommand } from './commands/state-info.js';
import { stateRebindCommand } from './commands/state-rebind.js';
import { stateVerifyCommand } from './commands/state-verify.js';
import { exitWith, UsageError } from './exit.js';

const { version } = createRequire(import.meta.url)('a2a-troupe/package.json') as {
  version: string;
};

// Commands import what they run only when they run, so that help is quick.
try {
  await yargs(commandWords())
    .scriptName('troupe')
    .usage('Serve and call AI agents over A2A, durably.\n\n$0 <command>')
    .command(initCommand)
    .command(devCommand)
    .command(serveCommand)
    .command(callCommands)
    .command('state', 'Check, back up, compact, move or rebind the stored state', (state) =>
      state
        .command(stateInfoCommand)
        .command(stateVerifyCommand)
        .command(stateBackupCommand)
        .command(stateRestoreCommand)
        .command(stateCompactCommand)
        .command(stateExportCommand)
        .command(stateImportCommand)
        .command(stateRebindCommand)
        .demandCommand(1, 'name a state command'),
    )
    .command(ownDataCommands)
    .command(inspectCommand)
    .command(chartCommand)
    .command(completionCommand)
    .demandCommand(1, 'name a command')
    .parserConfiguration({ 'camel-case-expansion': false, 'dot-notation': false })
    .strict()
    .recommendCommands()
    .version(version)
    .alias('help', 'h')
    .alias('version', 'v')
    .detectLocale(false)
    .wrap(Math.min(process.stdout.columns || 100, 120))
    .fail((message, error: Error | undefined) => {
      throw !error || error.name === 'YError' ? new UsageError(`${message}; see --help`) : error;
    })
    .parseAsync();
} catch (error) {
  await exitWith(error);
}
