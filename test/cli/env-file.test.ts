import { expect, test } from 'vitest';
import { variablesIn } from '../../cli/dev/env-file.js';

test.each([
  'A=1\n   \nB=2',
  'A=1\n  # an indented comment\nB=2\n# C=3',
  '\tA\t=\t1\t\r\nexport  B = 2 \r\n',
  'A=1\rB=2\r',
  'A=0\nA="1" # why\nB=2 # why',
  "A='1'\n\u00a0B=`2`",
])('%j sets two variables', (text) => {
  expect(variablesIn(text)).toEqual({ A: '1', B: '2' });
});

test.each([
  ['', ''],
  [' # unset', ''],
  ['""', ''],
  ['a=b "c" $D', 'a=b "c" $D'],
  ['"{\\"a\\":1}"', '{"a":1}'],
  ['"C:\\dir\\"', 'C:\\dir\\'],
  ['" a # b "', ' a # b '],
  ['"one\ntwo\\nthree"', 'one\ntwo\nthree'],
  [`'{"a":"\\n"}'`, '{"a":"\\n"}'],
])('the value %j is %j', (written, value) => {
  expect(variablesIn(`A=${written}\nB="2"`)).toEqual({ A: value, B: '2' });
});

test.each(['hunter2', 'B: hunter2', 'set B=hunter2', 'B="hunter2', 'B= “hunter2”', 'B="hunter"2'])(
  'the line %j is refused by its number, and is not quoted',
  (line) => {
    expect(() => variablesIn(`A="one\ntwo"\n${line}\nC="3"`)).toThrow(/^\.env:3: (?!.*hunter)/);
  },
);
