import { inspect } from 'node:util';
import { closest } from 'fastest-levenshtein';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Inspect, Logger } from '../../runtime/services/services.js';
import type { ServerAuth } from '../auth/authentication.js';
import type { OptionTable, Values } from '../../runtime/option-kinds.js';
import { type LISTENER_OPTIONS, SERVER_OPTIONS } from './options.js';

/** The options that have no flag, because only a program can give them. */
interface ProgramOptions {
  /** Required, unless `allowUnauthenticated` or `tlsClientCa` is set. */
  auth?: ServerAuth;
  /**
   * What the state directory is bound to: a label, or named facts. A directory that was bound to
   * anything else is refused. By default, the agent's name and version.
   */
  binding?: string | Record<string, string | number | boolean>;
  /** In place of the built-in logger, which writes to stderr. */
  logger?: Logger;
  /** XState's `inspect` option, for every task and session actor. It sees message content. */
  inspect?: Inspect;
}

export type Settings = Values<typeof SERVER_OPTIONS> & ProgramOptions;

/** Each flag of `troupe serve` in camelCase. Durations end in `Ms`. See docs/options.md. */
export type ServeOptions = Partial<Settings>;

export type AppOptions = Omit<ServeOptions, keyof typeof LISTENER_OPTIONS>;

export function checkKeys(what: string, given: object, known: readonly string[]): void {
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown === undefined) return;
  throw new A2AConfigError(`unknown ${what} ${unknown}; did you mean ${closest(unknown, known)}?`);
}

/** Checks a program's options against a table, and fills in the defaults. */
export function valuesOf<Table extends OptionTable>(
  table: Table,
  given: Record<string, unknown>,
): Values<Table> {
  const entries = Object.entries(table).map(([name, { kind, default: fallback }]) => {
    const value = given[name] ?? (fallback && kind.fromText(fallback));
    if (value === undefined || kind.accepts(value)) return [name, value];
    // A URL that is refused may hold a password.
    const shown = kind.placeholder === 'URL' ? '' : `, not ${inspect(value)}`;
    throw new A2AConfigError(`${name} must be ${kind.expects}${shown}`);
  });
  return Object.fromEntries(entries) as Values<Table>;
}

export function settingsOf(options: ServeOptions): Settings {
  checkKeys('option', options, [
    ...Object.keys(SERVER_OPTIONS),
    'auth',
    'binding',
    'logger',
    'inspect',
  ]);
  return { ...options, ...valuesOf(SERVER_OPTIONS, options) };
}
