import { inspect } from 'node:util';
import { closest } from 'fastest-levenshtein';
import { A2AConfigError } from '../machines/protocol/errors.js';

/** A kind of value that an option takes, in a program and on a command line. */
export interface Kind<T> {
  /** Finishes the sentence "… must be". */
  expects: string;
  /** The same, where text is written differently from the value. */
  expectsAsText?: string;
  /** Stands for the value in help: `--port NUMBER`. A switch has none. */
  placeholder?: string;
  /** Its flag may be given more than once. */
  repeatable?: boolean;
  accepts(value: unknown): value is T;
  /** Text that cannot be read gives a value that `accepts` refuses. */
  fromText(text: string): unknown;
}

export interface Option<T = unknown> {
  flag: string;
  kind: Kind<T>;
  /** Written as on a command line. */
  default?: string;
  describe: string;
}

export type OptionTable = Record<string, Option>;

/** The values of a table's options, with defaults filled in. */
export type Values<Table extends OptionTable> = {
  -readonly [Name in keyof Table]: Table[Name] extends Option<infer T>
    ? Table[Name] extends { default: string }
      ? T
      : T | undefined
    : never;
};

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

export function text(placeholder: string, pattern = /./, expects = 'some text'): Kind<string> {
  return {
    expects,
    placeholder,
    accepts: (value): value is string => typeof value === 'string' && pattern.test(value),
    fromText: (given) => given,
  };
}

export function choice<const T extends string>(...choices: T[]): Kind<T> {
  return {
    expects: `one of ${choices.join(', ')}`,
    placeholder: choices.join('|'),
    accepts: (value): value is T => choices.some((known) => known === value),
    fromText: (given) => given.toLowerCase(),
  };
}

/** As text, the items are separated by commas. */
export function listOf<T>(item: Kind<T>): Kind<T[]> {
  return {
    expects: `a list, each item ${item.expects}`,
    expectsAsText: item.expectsAsText ?? item.expects,
    placeholder: item.placeholder,
    repeatable: true,
    accepts: (value): value is T[] =>
      Array.isArray(value) && value.every((one) => item.accepts(one)),
    fromText: (given) => given.split(',').map((one) => item.fromText(one.trim())),
  };
}

export const toggle: Kind<boolean> = {
  expects: 'true or false',
  accepts: (value) => typeof value === 'boolean',
  fromText: (given) =>
    /^(true|yes|on|1)$/i.test(given) || (/^(false|no|off|0)$/i.test(given) ? false : given),
};

export function wholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): Kind<number> {
  return {
    expects: `a whole number from ${min}${max < Number.MAX_SAFE_INTEGER ? ` to ${max}` : ' up'}`,
    placeholder: 'N',
    accepts: (value): value is number =>
      typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
    fromText: (given) => (/^\d+$/.test(given) ? Number(given) : given),
  };
}

function withUnit(units: Map<string, number>): (given: string) => number {
  return (given) => {
    const [, amount, unit = ''] = /^(\d*\.?\d+) ?([a-z]*)$/i.exec(given) ?? [];
    return Math.ceil(Number(amount) * (units.get(unit.toLowerCase()) ?? Number.NaN));
  };
}

const MILLISECONDS = { '': 1000, ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

export const duration: Kind<number> = {
  expects: 'a number of milliseconds, 0 or more',
  expectsAsText: 'a duration such as 500ms, 30s, 5m, 6h or 30d',
  placeholder: 'DURATION',
  accepts: (value): value is number => typeof value === 'number' && value >= 0,
  fromText: withUnit(new Map(Object.entries(MILLISECONDS))),
};

const BYTES = { '': 1, b: 1, kb: 1e3, mb: 1e6, gb: 1e9, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 };

export const size: Kind<number> = {
  ...wholeNumber(1),
  expects: 'a number of bytes, 1 or more',
  expectsAsText: 'a size such as 4096, 64KiB or 16MiB',
  placeholder: 'SIZE',
  fromText: withUnit(new Map(Object.entries(BYTES))),
};

export const webOrigin: Kind<string> = {
  ...text('ORIGIN'),
  expects: 'an origin such as https://app.example.com, or *',
  accepts: (value): value is string =>
    value === '*' ||
    (baseUrl.accepts(value) && !value.includes('*') && new URL(value).pathname === '/'),
};

export const baseUrl: Kind<string> = {
  ...text('URL'),
  expects: 'an http or https URL without a password, query or fragment',
  accepts(value): value is string {
    if (typeof value !== 'string' || !URL.canParse(value) || /[?#]/.test(value)) return false;
    const { protocol, username, password } = new URL(value);
    return /^https?:$/.test(protocol) && !username && !password;
  },
};
