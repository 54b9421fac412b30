import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ProfileFile } from '../../runtime/loading/profile-file.js';
import { readCredentialsFile } from '../../cli/serving/credentials-file.js';
import { folder } from '../support/files.js';

const saved = (name: string, text: string | Uint8Array) => join(folder({ [name]: text }), name);
const profile = (text: string, name = 'p.yaml') => new ProfileFile(saved(name, text));
const callers = (text: string | Uint8Array, name = 'c.yaml') =>
  readCredentialsFile(saved(name, text));

const PROFILE = 'profiles:\n  a:\n    description: Says so\n    model: m\nexport: [a]\n';
const CALLERS = '- principal: alice\n  secret_env: A\n';

test.each([
  [`\`\`\`yaml\n${PROFILE}\`\`\`\n`, 'line 1: this is a Markdown fence', '1 | ```yaml'],
  [`Here it is:\n\n\`\`\`\n${PROFILE}`, 'line 3: this is a Markdown fence', '3 | ```'],
  [`${PROFILE}\`\`\``, 'line 6: this is a Markdown fence', '6 | ```'],
  [PROFILE.replace(': Says', ':\u00a0Says'), 'line 3: there is a no-break', ':<U+00A0>Says so'],
  [PROFILE.replace('  a', '\u00a0 a'), 'line 2: there is a no-break', '2 | <U+00A0> a:'],
  [PROFILE.replace(': m', ': m\u200b'), 'line 4: there is a zero-width', 'model: m<U+200B>'],
  [PROFILE.replace('export', '\u2003\nexport'), 'line 5: there is an unusual space', '<U+2003>'],
  [PROFILE.replace('[a]', '[“a”]'), 'line 5: there are curly quotes', 'export: [“a”]'],
  [PROFILE.replace('Says so', 'Says: so'), 'line 3: a value has ": " in it', 'Says: so'],
  [PROFILE.replace('    model', '\tmodel'), 'line 4: Tabs are not allowed', '<TAB>model: m'],
])('a pasted profile is refused with the cause and the line: %#', (text, cause, line) => {
  expect(() => profile(text)).toThrow(cause);
  expect(() => profile(text)).toThrow(line);
});

test('a pasted JSON profile is refused in the same way', () => {
  expect(() => profile('{\n"export":\u00a0["a"]}', 'p.json')).toThrow(
    /line 2: there is a no-break/,
  );
  expect(() => profile('```json\n{}\n```', 'p.json')).toThrow('line 1: this is a Markdown fence');
});

test.each([
  ['api_key:\u00a0hunter', 'api_key:<U+00A0>******'],
  ['base_url:\u00a0https://me:hunter@h/', 'https://**:******@h/'],
  ['args: [x\u200b, sk-hunter0123456789abcdef]', 'x<U+200B>, **-****'],
])('the line that is shown hides what looks like a secret: %#', (line, shown) => {
  const read = () => profile(PROFILE.replace('model: m', line));
  expect(read).toThrow(shown);
  expect(read).not.toThrow('hunter');
});

test('prose may hold no-break spaces and fences', async () => {
  const instructions = '\u00a0Like so:\n```\nx\n```\n';
  const text = PROFILE.replace('Says so', 'Quoi\u00a0? 10\u00a0km # a\u00a0comment').replace(
    'model: m',
    `instructions: |\n${instructions.trimEnd().replace(/^/gm, '      ')}`,
  );
  const description = 'Quoi\u00a0? 10\u00a0km';
  expect(await profile(text).load('a')).toMatchObject({ description, instructions });
});

test.each([
  [`\`\`\`yaml\n${CALLERS}\`\`\`\n`, 'line 1, column 1: this is a Markdown fence'],
  [CALLERS.replace(': alice', ':\u00a0alice'), 'line 1, column 13: there is a no-break space'],
  [CALLERS.replace('- ', '-\u00a0'), 'line 1, column 2: there is a no-break space'],
  [CALLERS.replace('alice', 'alice\u00a0'), 'line 1, column 19: there is a no-break space'],
  [CALLERS.replace('alice', '“alice”'), 'line 1, column 14: there are curly quotes'],
  [CALLERS.replace('- ', '– '), 'an item of a list starts with –'],
  [CALLERS.replace('  secret', '\tsecret'), /line 2, .*Tabs are not allowed/],
  [Buffer.from(CALLERS, 'utf16le'), 'save it as UTF-8'],
])('a pasted credentials file is refused with the cause, and not quoted: %#', (text, cause) => {
  expect(() => callers(text)).toThrow(cause);
  expect(() => callers(text)).not.toThrow('alice');
});

test('a JSON credentials file may have comments', () => {
  const text = '// Ours\n[/* one */ { "principal": "a//b", "secret_env": "A" } // last\n]';
  expect(callers(text, 'c.json')).toEqual([{ principal: 'a//b', secretEnv: 'A', roles: [] }]);
});
