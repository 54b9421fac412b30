import { ERASE_FLAGS, USAGE_FLAGS } from '../own-data/flags.js';
import { serverOrStoreCommand } from '../own-data/server-or-store.js';

export const ownDataCommands = [
  serverOrStoreCommand(
    'usage',
    'List the tokens that were used, by day, principal and model',
    USAGE_FLAGS,
    () => import('../own-data/usage.js'),
  ),
  serverOrStoreCommand(
    'erase',
    'Erase a task, a context, or all that a principal has stored',
    ERASE_FLAGS,
    () => import('../own-data/erase.js'),
  ),
];
