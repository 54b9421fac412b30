import { fileURLToPath } from 'node:url';
import type { Profile } from '../agents/profile/profile.js';
import { checkKeys } from '../option-kinds.js';

/**
 * Reads a YAML or JSON profile file, and runs its tools modules. `entry` names the profile, if the
 * file exports several.
 *
 * @example
 * await serve(await loadProfile('agents.yaml', { entry: 'researcher' }), options);
 */
export async function loadProfile(
  path: string | URL,
  options: { entry?: string } = {},
): Promise<Profile> {
  checkKeys('option', options, ['entry']);
  // Only now, so that a program without profile files loads no YAML parser or compiler.
  const { checkIsFile } = await import('./import-file.js');
  const { ProfileFile } = await import('./profile-file.js');
  const file = path instanceof URL ? fileURLToPath(path) : path;
  checkIsFile(file, 'profile file');
  const profiles = new ProfileFile(file);
  return profiles.load(profiles.entryFor(options.entry, 'entry'));
}
