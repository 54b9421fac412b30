import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filesIn } from '../../cli/client/files.js';
import { troupe } from '../support/command.js';
import { folder } from '../support/files.js';
import { scriptedPeer, STREAMS, taskIn } from '../support/peers.js';
import { SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const env = { TROUPE_CLIENT_SECRET: SECRET };
const contentsOf = (dir: string) =>
  Object.fromEntries(
    readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), 'latin1')]),
  );

test.each([
  ['../../etc/cron.d/job', 'job'],
  ['C:\\Users\\me\\a.txt', 'a.txt'],
  ['..', 'file'],
  ['.bashrc', 'bashrc'],
  ['-rf', 'rf'],
  ['a\n\u001b[2J\u202e:b.txt. ', 'a__[2J__b.txt'],
  ['NUL.txt', '_NUL.txt'],
  ['con ', '_con'],
  ['résumé 1.pdf', 'résumé 1.pdf'],
  [`${'é'.repeat(300)}.pdf`, `${'é'.repeat(100)}.pdf`],
])('a file named %j is saved under a safe name', (filename, name) => {
  expect(filesIn({ parts: [{ raw: '', filename }] })).toMatchObject([{ name }]);
});

test.each([
  ['Report v1.2', undefined, 'Report v1.2.txt'],
  ['notes.md', undefined, 'notes.md'],
  ['result', 'Makefile', 'Makefile'],
])('an artifact %j with the file name %j is saved as %j', (title, filename, name) => {
  const parts = [{ raw: '', filename, mediaType: 'text/plain' }];
  expect(filesIn({ name: title, parts })).toMatchObject([{ name }]);
});

test("a closing message's files are saved each by itself, and its task's too", async () => {
  const parts = [
    { text: '\ud83d', filename: 'a.txt' },
    { text: '\ude00' },
    { raw: btoa('b'), filename: 'b.bin' },
    { filename: 'b.bin' },
  ];
  const images = ['1', '2'].map((bytes) => ({ raw: btoa(bytes), mediaType: 'image/png' }));
  const { url } = await scriptedPeer((asked) => {
    const task = { ...taskIn('working'), artifacts: [{ artifactId: 'a', parts }] };
    asked.events({ task }, { message: { parts: images } });
    asked.response.end();
  }, STREAMS);
  const cwd = folder({});
  expect((await troupe(['send', 'go', '-a', url, '--save', '.'], { cwd })).code).toBe(0);
  expect(contentsOf(cwd)).toEqual({
    'a.txt': Buffer.from('😀').toString('latin1'),
    'b.bin': 'b',
    'file.png': '1',
    'file-2.png': '2',
  });
});

test('chunks go to their own file, and text without a name is no file', () => {
  const parts = [
    { text: 'Here they are' },
    { raw: 'a', filename: 'a.bin' },
    { raw: 'b', filename: 'b.png', mediaType: 'image/png' },
    { raw: 'b' },
    { raw: 'a', filename: 'a.bin' },
    { text: 'c', filename: 'c.md' },
    { text: 'c' },
    { raw: 'd', mediaType: 'image/gif' },
    { raw: 'e', mediaType: 'image/png' },
  ];
  const files = filesIn({ name: 'plot', parts }).map(
    ({ name, chunks }) => `${name} ${chunks.map(({ raw, text }) => raw ?? text).join('')}`,
  );
  expect(files).toEqual(['a.bin aa', 'b.png bb', 'c.md cc', 'plot.gif d', 'plot.png e']);
});

test('send and task get save each file whole, and overwrite nothing', async () => {
  const { url } = await startServer(async (turn) => {
    await turn.artifact({ name: 'r', parts: [{ raw: btoa('\xff'), filename: '../r.bin' }] });
    await turn.artifact({ name: 'r', parts: [{ raw: btoa('\0b') }], append: true });
    await turn.artifact({ name: 'link', parts: [{ url: 'urn:example:big' }] });
    return 'done';
  });
  const cwd = folder({ mine: 'mine' });
  const run = (...args: string[]) => troupe([...args, '-a', url, '--save', 'out'], { env, cwd });
  const sent = await run('send', 'go', '-o', 'json');
  expect(sent.stderr).toMatch(/saved out\/r\.bin\n.*not fetched: urn:example:big/);
  symlinkSync('../mine', join(cwd, 'out/r-2.bin'));
  const read = await run('task', 'get', JSON.parse(sent.stdout).task.id);
  expect([sent.code, read.code]).toEqual([0, 0]);
  expect(contentsOf(join(cwd, 'out'))).toEqual({
    'r.bin': '\xff\0b',
    'r-2.bin': 'mine',
    'r-3.bin': '\xff\0b',
  });
});

test.each([
  ['working', 'AA==', 'may still add to its files'],
  ['completed', '%%%', 'broken base64'],
])('a file of a %s task, as %s, is not saved, and that is a failure', async (state, raw, words) => {
  const artifacts = [{ artifactId: 'a', parts: [{ raw }] }];
  const { url } = await scriptedPeer((asked) => asked.result({ ...taskIn(state), artifacts }));
  const cwd = folder({});
  const { code, stderr } = await troupe(['task', 'get', 't1', '-a', url, '--save', '.'], { cwd });
  expect([code, readdirSync(cwd)]).toEqual([1, []]);
  expect(stderr).toContain(words);
});

test.each([
  ['--save', 'file'],
  ['--save', 'out', '--async'],
])('%s %s %s sends nothing', async (...flags) => {
  const peer = await scriptedPeer(() => {});
  const { code } = await troupe(['send', 'go', '-a', peer.url, ...flags], {
    cwd: folder({ file: '' }),
  });
  expect([code, peer.asked]).toEqual([2, []]);
});
