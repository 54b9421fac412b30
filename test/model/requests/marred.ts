/** Random JSON alone stops at a parser's first check. A sound request with a flaw gets far. */
import fc from 'fast-check';

/** JSON that `JSON.stringify` cannot write, each under the word that stands for it. */
const LITERALS = {
  HUGE: '1e999',
  UNSAFE: '9007199254740993',
  DEEP: '['.repeat(5000) + ']'.repeat(5000),
};

export function toJson(value: unknown): string | undefined {
  return JSON.stringify(value)?.replace(/"(HUGE|UNSAFE|DEEP)"/g, (_, word) => LITERALS[word]);
}

const NUMBERS = [0, -1, 1.5, 2 ** 31, 1e300, '-1', '9'.repeat(400)];
const TEXTS = ['', '\0', '\ud800', '\r\n', '/', 'é'.repeat(1024), 'x'.repeat(5000), '__proto__'];
const TIMES = ['0000-01-01T00:00:00Z', '9999-12-31T23:59:60Z', '2030-01-01 00:00:00.0000001+23:59'];
const SHAPES = [null, true, [], {}, [null], [[]], { toString: 1, valueOf: 1, toJSON: 1 }];

const awkward = fc.constantFrom<unknown>(
  ...Object.keys(LITERALS),
  ...NUMBERS,
  ...TEXTS,
  ...TIMES,
  ...SHAPES,
  JSON.parse('{"__proto__":{"text":"inherited"}}'),
);

export const anyJson = fc.oneof(
  awkward,
  fc.string(),
  fc.jsonValue({ maxDepth: 3, stringUnit: 'binary' }),
);

const NAMES = [
  '__proto__',
  'constructor',
  'taskId',
  'context_id',
  'text',
  'data',
  'tenant',
  'kind',
];

const isBranch = (value: unknown): value is object => typeof value === 'object' && value !== null;

function pathsIn(value: unknown): string[][] {
  const entries = isBranch(value) ? Object.entries(value) : [];
  return [[], ...entries.flatMap(([key, item]) => pathsIn(item).map((path) => [key, ...path]))];
}

/** A copy with `change` applied at the path. A change to `undefined` removes what was there. */
function changed(value: unknown, [key, ...rest]: string[], change: (old: any) => unknown) {
  if (key === undefined) return change(value);
  if (!isBranch(value)) return value;
  const entries = Object.entries(value)
    .map(([name, item]) => [name, name === key ? changed(item, rest, change) : item])
    .filter(([, item]) => item !== undefined);
  return Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries);
}

/** The sample with up to two values replaced, removed or added. */
export function marred(sample: object): fc.Arbitrary<unknown> {
  const flaw = fc.record({
    path: fc.constantFrom(...pathsIn(sample)),
    how: fc.constantFrom('replace', 'replace', 'remove', 'add'),
    name: fc.constantFrom(...NAMES),
    value: anyJson,
  });
  return fc.array(flaw, { maxLength: 2 }).map((flaws) =>
    flaws.reduce<unknown>((request, { path, how, name, value }) => {
      const add = (old) => (Array.isArray(old) ? [...old, value] : { ...old, [name]: value });
      const change = { replace: () => value, remove: () => undefined, add }[how];
      return changed(request, path, change) ?? null;
    }, sample),
  );
}
