import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { createJiti } from 'jiti';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { isObject } from '../json.js';
import { Secrets } from '../services/secrets.js';

export function checkIsFile(file: string, what: string): void {
  try {
    if (statSync(file, { throwIfNoEntry: false })?.isFile()) return;
  } catch (error) {
    throw new A2AConfigError(`the ${what} ${file} cannot be read: ${messageOf(error)}`);
  }
  throw new A2AConfigError(`there is no ${what} ${file}`);
}

/** With nothing left that could settle `loading`, Node would exit with 13 and say nothing. */
function unlessStuck<T>(loading: Promise<T>): Promise<T> {
  return new Promise((done, fail) => {
    const stuck = (): void =>
      fail(new Error('a top-level await in it, or in an import, never ends'));
    process.once('beforeExit', stuck);
    void loading.then(done, fail).finally(() => process.off('beforeExit', stuck));
  });
}

/** Runs a file, in TypeScript or JavaScript, and returns its exports. */
export async function importFile(file: string): Promise<Record<string, unknown>> {
  const path = resolve(file);
  // The file gets this very copy of the package, so it needs no install of its own.
  const own = pathToFileURL(createRequire(import.meta.url).resolve('a2a-troupe'));
  const virtualModules = { 'a2a-troupe': (await import(own.href)) as unknown };
  try {
    const jiti = createJiti(path, { virtualModules, tsconfigPaths: true });
    const module = await unlessStuck(jiti.import(path));
    return isObject(module) ? module : {};
  } catch (error) {
    const cause = new Secrets().redact(messageOf(error)).replace(/\s*\n\s*/g, ' ');
    throw new A2AConfigError(`${file} cannot be loaded: ${cause}`, { cause: error });
  }
}

/** The exports of one kind, by name. */
export function exportsOf<T>(
  module: Record<string, unknown>,
  isWanted: (value: unknown) => value is T,
): Map<string, T> {
  // What a CommonJS file exports arrives as its default export.
  const inner = isObject(module.default) && !isWanted(module.default) ? module.default : {};
  const exported = Object.entries({ ...inner, ...module, default: module.default });
  return new Map(exported.flatMap(([name, value]) => (isWanted(value) ? [[name, value]] : [])));
}
