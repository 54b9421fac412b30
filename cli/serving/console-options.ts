import { baseUrl, type OptionTable, toggle, wholeNumber } from '../../runtime/option-kinds.js';

export const CONSOLE_PORT_OPTIONS = {
  port: {
    flag: 'inspect-port',
    kind: wholeNumber(0, 65_535),
    default: '0',
    describe: "The console's port, on loopback; 0 picks a free one",
  },
} satisfies OptionTable;

export const CONSOLE_OPTIONS = {
  open: {
    flag: 'inspect',
    kind: toggle,
    default: 'false',
    describe: 'Open a live console of tasks and sessions, and print its URL',
  },
  ...CONSOLE_PORT_OPTIONS,
  statelyUrl: {
    flag: 'inspect-stately-url',
    kind: baseUrl,
    default: 'https://stately.ai/inspect',
    describe: "The page that the console's Stately view loads",
  },
} satisfies OptionTable;
