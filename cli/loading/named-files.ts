import { existsSync } from 'node:fs';

/** A word of `troupe serve`: `FILE`, or `NAME=FILE`. A file may have a `=` in its own name. */
export function namedFileOf(word: string): { name?: string; file: string } {
  const [, name, file] = /^([^=/\\]*)=(.+)$/s.exec(word) ?? [];
  return file === undefined || existsSync(word) ? { file: word } : { name, file };
}

/** Whether each agent is served under its name. One that is given a name is a set of one. */
export function isSet(words: string[], entries: string[]): boolean {
  const isNamed = words.some((word) => namedFileOf(word).name !== undefined);
  return isNamed || words.length > 1 || entries.length > 1;
}
