import { chmodSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { checkPrivate } from '../../storage/lmdb/directory-files.js';
import { folder } from '../support/files.js';

const ALLOWED = { allowGroupAccess: true };

/** `groups` makes it another user's directory, as this process in those groups would see it. */
function directoryOf(mode: number, fileMode: number, groups?: (own: number) => number[]) {
  const directory = folder();
  writeFileSync(join(directory, 'data.mdb'), '');
  chmodSync(join(directory, 'data.mdb'), fileMode);
  chmodSync(directory, mode);
  if (!groups) return directory;
  const { uid, gid } = statSync(directory);
  vi.spyOn(process, 'getuid').mockReturnValue(uid + 1);
  vi.spyOn(process, 'getgroups').mockReturnValue(groups(gid));
  onTestFinished(() => void vi.restoreAllMocks());
  return directory;
}

test("the top of a volume is taken though it is another's, if this process is in its group", () => {
  const directory = directoryOf(0o2775, 0o660, (own) => [own]);
  expect(() => checkPrivate(directory, {})).toThrow(/another user.*add --allow-group-access/);
  expect(() => checkPrivate(directory, ALLOWED)).not.toThrow();
});

test.each([
  ['a directory of ours that others can list', 0o775, 0o660, undefined, 'chmod o= '],
  ['a file that others can read', 0o770, 0o664, undefined, 'data.mdb is open to other users'],
  ['a volume that anyone can write', 0o2777, 0o660, (own) => [own], 'is open to other users'],
  ["another group's volume", 0o2770, 0o660, (own) => [own + 1], 'belongs to another user'],
])('allowing the group does not allow %s', (_, mode, fileMode, groups, cause) => {
  expect(() => checkPrivate(directoryOf(mode, fileMode, groups), ALLOWED)).toThrow(cause);
});
