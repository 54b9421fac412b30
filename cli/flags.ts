import type { Argv } from 'yargs';
import { quote } from '../machines/protocol/errors.js';
import type { Option, OptionTable, Values } from '../runtime/option-kinds.js';
import { UsageError } from './exit.js';

function variableOf({ flag }: Option): string {
  return `TROUPE_${flag.toUpperCase().replaceAll('-', '_')}`;
}

/** Tells yargs of a table's flags, for help and to refuse unknown ones. `readFlags` reads them. */
export function declareFlags<T>(yargs: Argv<T>, group: string, table: OptionTable): Argv<T> {
  for (const { flag, kind, describe, default: fallback } of Object.values(table)) {
    const isSwitch = kind.placeholder === undefined;
    const negation = isSwitch && fallback === 'true' ? `; --no-${flag} turns it off` : '';
    yargs.option(flag, {
      group,
      describe: describe + negation,
      type: isSwitch ? 'boolean' : 'string',
      requiresArg: !isSwitch,
      defaultDescription: isSwitch ? undefined : fallback,
    });
  }
  // yargs lays out a command's help each time it runs one, which for many flags takes long.
  return yargs.middleware(() => Object.values(table).forEach(({ flag }) => yargs.hide(flag)));
}

function readFlag(option: Option, argv: Record<string, unknown>): unknown {
  const { flag, kind } = option;
  const variable = variableOf(option);
  const all = argv[flag];
  if (Array.isArray(all) && !kind.repeatable)
    throw new UsageError(`--${flag} is given more than once`);
  const given = Array.isArray(all) ? all.join(',') : all;
  const written = given ?? (process.env[variable]?.trim() || option.default);
  const value = typeof written === 'string' ? kind.fromText(written) : written;
  if (value === undefined || kind.accepts(value)) return value;
  const source = given === undefined ? variable : `--${flag}`;
  // A URL that is refused may hold a password.
  const shown =
    typeof written === 'string' && kind.placeholder !== 'URL' ? `, not ${quote(written)}` : '';
  throw new UsageError(`${source} must be ${kind.expectsAsText ?? kind.expects}${shown}`);
}

/** Each option from its flag, else its `TROUPE_` variable, else its default. */
export function readFlags<Table extends OptionTable>(
  table: Table,
  argv: Record<string, unknown>,
): Values<Table> {
  const entries = Object.entries(table).map(([name, option]) => [name, readFlag(option, argv)]);
  return Object.fromEntries(entries) as Values<Table>;
}
