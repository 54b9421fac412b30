import { choice, type OptionTable, text } from '../../runtime/option-kinds.js';

export const STORAGE_OPTIONS = {
  stateDir: {
    flag: 'state-dir',
    kind: text('DIR'),
    describe: 'Keep tasks and sessions in this directory; without it they live in memory',
  },
  onChange: {
    flag: 'on-change',
    kind: choice('refuse', 'adopt'),
    default: 'refuse',
    describe: "If the state directory's agent has changed: refuse to start, or adopt the change",
  },
} satisfies OptionTable;
