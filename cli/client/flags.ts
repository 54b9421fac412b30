/** The flags of the commands that call an agent, spelled as the A2A CLI specification has them. */
import { parseArgs } from 'node:util';
import type { Argv } from 'yargs';
import { CLIENT_OPTIONS, WATCH_OPTIONS } from '../../transport/client/options.js';
import {
  choice,
  listOf,
  type Option,
  type OptionTable,
  text,
  toggle,
  type Values,
  valuesOf,
  wholeNumber,
} from '../../runtime/option-kinds.js';
import { UsageError } from '../exit.js';
import { declareFlags, readFlags } from '../flags.js';
import { CREDENTIAL_OPTIONS } from '../options.js';

export type Arguments = Record<string, unknown> & { _: (string | number)[] };

const option = <T>(flag: string, kind: Option<T>['kind'], describe: string): Option<T> => ({
  flag,
  kind,
  describe,
});

export const AGENT_FLAGS = {
  agentCard: option(
    'agent-card',
    text('URL'),
    "The agent's base URL, host, or the URL of its card",
  ),
};

const { streaming, ...CONNECTION_OPTIONS } = CLIENT_OPTIONS;

/** For a command that has no `OUTPUT_FLAGS`, whose `--stream` is the same flag. */
export const STREAMING_FLAGS = { streaming };

export const CONNECTION_FLAGS = {
  ...CONNECTION_OPTIONS,
  // At a terminal, Ctrl-C is the timeout.
  taskTimeoutMs: { ...CLIENT_OPTIONS.taskTimeoutMs, default: '0' },
};

export const OUTPUT_FLAGS = {
  output: {
    ...option('output', choice('text', 'json'), 'The format: text or json'),
    default: 'text',
  },
  stream: option(
    'stream',
    toggle,
    'Print each event as it comes, with json one a line; --no-stream opens no stream, and polls',
  ),
};

export const OUTCOME_FLAGS = {
  check: option('check', toggle, 'Exit with 1 unless the task has completed'),
  schema: option('schema', text('FILE'), 'The JSON Schema that the result must fit'),
};

export const SAVE_FLAGS = {
  save: option('save', text('DIR'), "Write the task's files into this folder, overwriting none"),
};

export const WAIT_FLAGS = {
  wait: option('wait', toggle, 'Wait until the task has finished or paused'),
  ...WATCH_OPTIONS,
};

export const CONTEXT_FLAGS = {
  contextId: option('context-id', text('ID'), 'The context of earlier tasks, to carry on in it'),
  ticketRun: option('ticket-run', text('ID'), 'The ticket run that the task belongs to'),
};

export const ACCEPT_FLAGS = {
  acceptedOutputModes: option(
    'accept',
    listOf(text('TYPE')),
    'A media type that the result may have',
  ),
};

export const ANSWER_FLAGS = {
  taskId: option('task-id', text('ID'), 'The paused task that this answers'),
  questionId: option('question-id', text('ID'), 'Its question, so that this answers no later one'),
};

export const START_FLAGS = {
  ...CONTEXT_FLAGS,
  ...ACCEPT_FLAGS,
  ...WAIT_FLAGS,
  async: option('async', toggle, 'Print the task id at once, and do not wait'),
  messageId: option('message-id', text('ID'), 'The id of a message to send again, on purpose'),
  metadata: option('metadata', text('JSON'), "The message's metadata, a JSON object"),
  lineage: option('lineage', text('JSON'), 'Fields of outfitter-task/v1, a JSON object'),
};

export const RETRY_FLAGS = {
  keepSteps: option('keep-steps', toggle, "Go on from the failed task's finished steps"),
};

/** Their order matters, so they are read from `tokensOf`. */
export const PART_FLAGS = {
  text: option('text', text('TEXT'), 'Add a text part'),
  file: option('file', text('FILE'), "Add a file's bytes, or a URL for the agent to fetch"),
  data: option('data', text('FILE'), 'Add a data part: a JSON file, - for stdin, or JSON itself'),
  mediaType: option('media-type', text('TYPE'), 'The media type of the part before it'),
};

export const HISTORY_FLAGS = {
  historyLength: option('history', wholeNumber(0), "Show this many of the task's last messages"),
};

export const PAGE_FLAGS = {
  pageSize: option('page-size', wholeNumber(1, 100), 'How many to list'),
  pageToken: option('page-token', text('TOKEN'), 'Where the last page ended'),
};

export const LIST_FLAGS = {
  contextId: option('context-id', text('ID'), 'Only the tasks of this context'),
  status: option('status', text('STATE'), 'Only the tasks in this state, such as input-required'),
  statusTimestampAfter: option(
    'since',
    text('TIME'),
    'Only those changed since this ISO 8601 time',
  ),
  ...PAGE_FLAGS,
};

export const REASON_FLAGS = {
  reason: option('reason', text('TEXT'), 'Why, for the one who asked'),
};

export const CARD_FLAGS = {
  extended: option('extended', toggle, 'Get the card for authenticated callers'),
};

const ALIASES: Record<string, string> = { 'agent-card': 'a', output: 'o' };

/**
 * The command line as both yargs and `tokensOf` can read it: `-ojson` and `-o=json` become
 * `--output=json`, and `help send` becomes `send --help`.
 */
export function commandWords(): string[] {
  const words = process.argv.slice(2);
  if (words[0] === 'help') return [...words.slice(1), '--help'];
  const end = words.includes('--') ? words.indexOf('--') : words.length;
  return words.map((word, index) => {
    // Not just any value: the slip `-async` must not send a secret to a host named `sync`.
    const [, letter, value] = /^-([a-z])(?:=|(?=text$|json$|https?:))(.+)$/.exec(word) ?? [];
    const flag = Object.keys(ALIASES).find((name) => ALIASES[name] === letter);
    return flag && index < end ? `--${flag}=${value}` : word;
  });
}

/** Every calling command has these, and a variable for each. */
const STANDING = [AGENT_FLAGS, CREDENTIAL_OPTIONS, CONNECTION_FLAGS].flatMap(Object.values<Option>);

/** Not the variables of `troupe serve`: a server's secret must never go to another agent. */
function clientVariableOf({ flag }: Option): string {
  const name = flag === 'agent-card' ? flag : `client-${flag.replace(/^client-/, '')}`;
  return `TROUPE_${name.toUpperCase().replaceAll('-', '_')}`;
}

/** What a flag or its variable gives, before it is read. */
export function givenFor(one: Option, argv: Arguments): unknown {
  const hasVariable = STANDING.includes(one);
  return (
    argv[one.flag] ?? ((hasVariable && process.env[clientVariableOf(one)]?.trim()) || undefined)
  );
}

export function readClientFlags<Table extends OptionTable>(
  table: Table,
  argv: Arguments,
): Values<Table> {
  const given = Object.entries(table).filter(([, one]) => givenFor(one, argv) !== undefined);
  const written = Object.fromEntries(given.map(([, one]) => [one.flag, givenFor(one, argv)]));
  return valuesOf(table, readFlags(Object.fromEntries(given), written));
}

export interface Token {
  flag: string;
  value?: string;
}

/** The command line's flags in the order that they were typed, which yargs does not keep. */
export function tokensOf(): Token[] {
  const tables = [
    OUTPUT_FLAGS,
    OUTCOME_FLAGS,
    SAVE_FLAGS,
    START_FLAGS,
    ANSWER_FLAGS,
    PART_FLAGS,
    LIST_FLAGS,
    REASON_FLAGS,
  ];
  const valued = [...STANDING, ...tables.flatMap(Object.values<Option>)].filter(
    ({ kind }) => kind.placeholder,
  );
  const options = Object.fromEntries(
    valued.map(({ flag }) => [
      flag,
      { type: 'string', ...(ALIASES[flag] && { short: ALIASES[flag] }) } as const,
    ]),
  );
  const { tokens } = parseArgs({ args: commandWords(), options, strict: false, tokens: true });
  return tokens.flatMap((token) =>
    token.kind === 'option' ? { flag: token.name, value: token.value } : [],
  );
}

/** A printed command names its agent, since the variable may have been set for this one alone. */
export function agentFromVariable(): Token[] {
  const { flag } = AGENT_FLAGS.agentCard;
  const value = process.env[clientVariableOf(AGENT_FLAGS.agentCard)]?.trim();
  return value && !tokensOf().some((token) => token.flag === flag) ? [{ flag, value }] : [];
}

/** The flags that a command which carries on from this one needs too. */
export function carriedTokens(): Token[] {
  const carried = [...STANDING, OUTPUT_FLAGS.output].filter(({ flag }) => flag !== 'timeout');
  const typed = tokensOf().filter(
    ({ flag }) => flag === 'no-stream' || carried.some((one) => one.flag === flag),
  );
  return [...agentFromVariable(), ...typed];
}

export function errorEnvelope(
  code: string,
  message: string,
  hint?: string,
  a2aCode?: number,
): object {
  return { error: { code, message, hint: hint ?? null, a2aCode: a2aCode ?? null } };
}

export function wantsJson(): boolean {
  return tokensOf().some(({ flag, value }) => flag === 'output' && /^json$/i.test(value ?? ''));
}

/**
 * Words that are not flags are left in `argv._`, as typed. As declared positionals, yargs would
 * parse them a second time, and lose text that starts with a dash.
 */
export function declareClientFlags<T>(
  yargs: Argv<T>,
  usage: string,
  ...own: OptionTable[]
): Argv<T> {
  for (const table of [AGENT_FLAGS, ...own]) declareFlags(yargs, 'Call:', table);
  declareFlags(yargs, 'Credential:', CREDENTIAL_OPTIONS);
  declareFlags(yargs, 'Connection:', CONNECTION_FLAGS);
  if (own.includes(OUTPUT_FLAGS)) yargs.alias('output', 'o');
  return yargs
    .alias('agent-card', 'a')
    .usage(`$0 ${usage}`)
    .parserConfiguration({
      'camel-case-expansion': false,
      'dot-notation': false,
      'parse-positional-numbers': false,
    })
    .strict(false)
    .strictOptions()
    .epilogue(
      'TROUPE_AGENT_CARD stands for --agent-card, and TROUPE_CLIENT_SECRET holds the secret.',
    )
    .fail((message: string | null, error) => {
      if (!wantsJson()) return;
      // There is no message for what a command throws.
      const code =
        message || error instanceof UsageError ? 'A2ACLI_ERR_USAGE' : 'A2ACLI_ERR_INTERNAL';
      console.log(JSON.stringify(errorEnvelope(code, message ?? error.message)));
    });
}
