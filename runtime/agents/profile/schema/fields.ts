/** Checks written settings with Zod, and words what is wrong for the person who wrote them. */
import { closest } from 'fastest-levenshtein';
import { z } from 'zod';
import { A2AConfigError } from '../../../../machines/protocol/errors.js';
import { isObject } from '../../../json.js';

export type Path = readonly PropertyKey[];

/** How a camelCase key is written. */
export type Spelling = (key: string) => string;

type Shape = Record<string, z.ZodType>;

/** Something wrong at one place. It never quotes a value, which could be a secret. */
export class Mistake extends A2AConfigError {
  readonly path: Path;

  constructor(path: Path, message: string) {
    super(message);
    this.path = path;
  }
}

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  boolean: 'true or false',
  number: 'a number',
  int: 'a whole number',
  array: 'a list',
};

function expectation(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.input === undefined) return 'is missing';
  return `must be ${TYPE_NAMES[issue.expected] ?? 'a mapping of keys to values'}`;
}

/** Reads fields into their camelCase names. A key without a value, as YAML allows, is not set. */
export function fields(
  spell: Spelling,
  required: Shape,
  optional: Shape = {},
  whyNot: (key: string) => string | false = () => false,
): z.ZodType {
  const keys = new Map(Object.keys({ ...required, ...optional }).map((key) => [spell(key), key]));
  const rename = (given: unknown, context: z.RefinementCtx): unknown => {
    if (!isObject(given)) return given;
    for (const key of Object.keys(given).filter((key) => !keys.has(key))) {
      const message =
        whyNot(key) || `is an unknown key; did you mean ${closest(key, [...keys.keys()])}?`;
      context.addIssue({ code: 'custom', path: [key], message, params: { asWritten: true } });
    }
    const set = Object.entries(given).filter(([, value]) => value !== null);
    return Object.fromEntries(set.map(([key, value]) => [keys.get(key), value]));
  };
  return z.preprocess(rename, z.object(optional).partial().extend(required));
}

/** A union would report that no member fits. This reports why the one that was meant does not. */
export function chosen(choose: (given: unknown) => z.ZodType): z.ZodType {
  return z.unknown().transform((given, context) => {
    const result = choose(given).safeParse(given, { error: expectation });
    for (const issue of result.error?.issues ?? []) context.addIssue({ ...issue });
    return result.data;
  });
}

/** Returns what was given, under camelCase names, or throws the first `Mistake` in it. */
export function parse<T>(schema: z.ZodType, given: unknown, spell: Spelling): T {
  const { data, error } = schema.safeParse(given, { error: expectation });
  const [issue] = error?.issues ?? [];
  if (!issue) return data as T;
  const key = issue.path.findLast((segment) => typeof segment === 'string') ?? 'it';
  const written = issue.code === 'custom' && issue.params?.asWritten ? key : spell(key);
  const subject = typeof issue.path.at(-1) === 'number' ? `each item of ${written}` : written;
  throw new Mistake(issue.path, `${subject} ${issue.message}`);
}
