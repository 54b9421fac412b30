import {
  choice,
  duration,
  type OptionTable,
  size,
  text,
  toggle,
} from '../../runtime/option-kinds.js';

export const STORAGE_OPTIONS = {
  stateDir: {
    flag: 'state-dir',
    kind: text('DIR'),
    describe: 'Keep tasks and sessions in this directory; without it they live in memory',
  },
  allowGroupAccess: {
    flag: 'allow-group-access',
    kind: toggle,
    default: 'false',
    describe: "Take a state directory that its group can use, as under Kubernetes' fsGroup",
  },
  databaseSchema: {
    flag: 'database-schema',
    kind: text(
      'NAME',
      /^(?!pg_)[a-z_][a-z\d_]{0,49}$/,
      'up to 50 of a-z, 0-9 and _, and begin with no digit or pg_',
    ),
    default: 'troupe',
    describe: "The database's schema that holds the tables",
  },
  maxStateBytes: {
    flag: 'max-state-bytes',
    kind: size,
    describe:
      'Of all that is stored; near it, finished tasks go early, and at it new ones get HTTP 429',
  },
  retainMs: {
    flag: 'retain',
    kind: duration,
    describe: 'Erase finished tasks and idle sessions once they are this old',
  },
  onChange: {
    flag: 'on-change',
    kind: choice('refuse', 'adopt'),
    default: 'refuse',
    describe:
      'If the agent has changed since its state was stored: refuse to start, or adopt the change',
  },
} satisfies OptionTable;
