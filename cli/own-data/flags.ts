import { type OptionTable, text, toggle } from '../../runtime/option-kinds.js';

export const ERASE_FLAGS = {
  principal: {
    flag: 'principal',
    kind: text('NAME'),
    describe: 'Whose data, such as user:alice; on a server, by default your own',
  },
  contextId: { flag: 'context-id', kind: text('ID'), describe: 'Only this context' },
  taskId: { flag: 'task-id', kind: text('ID'), describe: 'Only this task' },
  all: { flag: 'all', kind: toggle, describe: 'On a server, all that is your own' },
  yes: { flag: 'yes', kind: toggle, describe: 'Do not ask' },
  dryRun: { flag: 'dry-run', kind: toggle, describe: 'Only say what would go' },
} satisfies OptionTable;

const day = text('DAY', /^\d{4}-\d\d-\d\d$/, 'a day such as 2026-03-01');

export const USAGE_FLAGS = {
  principal: {
    flag: 'principal',
    kind: text('NAME'),
    describe: 'Only this one, such as user:alice',
  },
  since: {
    flag: 'since',
    kind: day,
    describe: 'The first day, in UTC; by default, 30 days are listed',
  },
  until: { flag: 'until', kind: day, describe: 'The last day; by default today' },
} satisfies OptionTable;
