import fc from 'fast-check';
import { stringify } from 'safe-stable-stringify';
import { expect, test } from 'vitest';
import { JsonText } from '../../storage/json-text.js';

/** Repeated after a lead of any length, so that each kind of character comes to lie on a cut. */
const longString = fc
  .tuple(
    fc.nat(3),
    fc.array(fc.constantFrom('a', '"', '\\', '\n', '\0', '\x7f', 'é', '😀', '\ud83d', '\ude00'), {
      minLength: 1,
      maxLength: 3,
    }),
  )
  .map(([lead, unit]) => 'x'.repeat(lead) + unit.join('').repeat(17_000));

const { value } = fc.letrec((again) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(longString, fc.jsonValue({ maxDepth: 1 })),
    fc.array(fc.option(again('value'), { nil: undefined }), { maxLength: 3 }),
    fc.dictionary(
      fc.oneof(fc.constantFrom('b', 'a', '10', '9', '__proto__'), longString),
      fc.option(again('value'), { nil: undefined }),
      { maxKeys: 3 },
    ),
  ),
}));

test.each([
  ['JSON.stringify', JSON.stringify],
  ['the stable stringify of a digest', stringify],
])('the text, its size and its pieces, each encoded alone, are those of %s', (_, write) => {
  fc.assert(
    fc.property(value, (json) => {
      const [text, expected] = [new JsonText(json, write), write(json) ?? ''];
      const sent = Buffer.concat(Array.from(text.pieces(), (piece) => Buffer.from(piece)));
      expect(text.toString() === expected).toBe(true);
      expect(sent.equals(Buffer.from(expected))).toBe(true);
      expect(text.bytes()).toBe(sent.length);
    }),
  );
});

test('no piece is long, whether a value has one long string or many short ones', () => {
  for (const json of [{ raw: 'A'.repeat(1e6) }, Array.from({ length: 1e5 }, () => 'short')]) {
    const lengths = Array.from(new JsonText(json).pieces(), (piece) => piece.length);
    expect(Math.max(...lengths)).toBeLessThanOrEqual(64 * 1024);
  }
});

test('a long string is never handed to stringify', () => {
  const outlines: string[] = [];
  const text = new JsonText({ parts: [{ raw: 'A'.repeat(1e6) }] }, (json, replacer) => {
    outlines.push(JSON.stringify(json, replacer));
    return outlines.at(-1);
  });
  expect(text.bytes()).toBeGreaterThan(1e6);
  expect(outlines.join('').length).toBeLessThan(100);
});
