/** For messages that give a command to run. It must work as it is printed. */

/** Where npm has started this command, the shell may not find it by its name. */
export const TROUPE = /^["']?troupe\b/.test(process.env.npm_lifecycle_script ?? '')
  ? 'npx --no troupe'
  : 'troupe';

/** A word as it must be typed in a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w./:@=+,-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}
