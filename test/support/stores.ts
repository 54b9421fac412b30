/** A store of either kind, as the built command and a server are told of it. */
import { existsSync } from 'node:fs';
import type { ServeOptions } from '../../index.js';
import { launch } from './command.js';
import { newStateDir } from './files.js';

export interface TestStore {
  options: ServeOptions;
  /** For `troupe state` and `troupe inspect`. */
  args: string[];
  serveArgs: string[];
  env: Record<string, string>;
  exists(): Promise<boolean>;
}

export function directoryStore(stateDir = newStateDir()): TestStore {
  return {
    options: { stateDir },
    args: [stateDir],
    serveArgs: ['--state-dir', stateDir],
    env: {},
    exists: async () => existsSync(stateDir),
  };
}

/** Runs `troupe state WORDS` on the store. */
export function state({ args, env }: TestStore, words: string, input?: string) {
  const { child, ended } = launch(['state', ...words.split(' '), ...args], { env, input });
  child.stdin.on('error', () => {}); // an import that is refused reads no further
  return ended;
}

export const linesOf = (text: string) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
