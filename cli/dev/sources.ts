/** Which files make up an agent, found without running any, and even while some are broken. */
import { existsSync, realpathSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { build, type Message, type Plugin } from 'esbuild';
import { propertyOf } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import { ProfileSource } from '../../runtime/loading/profile-source.js';
import { IMPORT_WALK, PROFILE_FILE } from '../loading/file-kinds.js';

export interface Sources {
  /** Absolute paths. */
  files: Set<string>;
  /** Where a relative import leads, whether or not the file is there yet. */
  folders: Set<string>;
  /** The first syntax error or broken import. Only loading tells whether it matters. */
  flaw?: string;
}

/** What is read for imports and syntax errors. */
export const CODE_FILE = /\.([cm]?[jt]sx?|json)$/i;

/** Of every profile in the file. If that cannot be read, loading it will say why. */
function toolsModulesOf(file: string): string[] {
  try {
    const profiles = propertyOf(new ProfileSource(file).value, 'profiles');
    return Object.values(isObject(profiles) ? profiles : {})
      .map((profile) => propertyOf(profile, 'tools'))
      .flatMap((tools) => (typeof tools === 'string' ? resolve(dirname(file), tools) : []));
  } catch {
    return [];
  }
}

/** A build that fails has no list of inputs, so they are noted as it reads them. */
function noting({ files, folders }: Sources): Plugin {
  return {
    name: 'noting',
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
        folders.add(dirname(resolve(resolveDir, path)));
        return undefined;
      });
      bundler.onLoad({ filter: /./, namespace: 'file' }, ({ path }) => {
        // A computed import brings in all that it could match, which may be the state directory.
        const isOwn = !/[\\/](node_modules|\.troupe)[\\/]/.test(path);
        if (isOwn) files.add(path);
        return isOwn && CODE_FILE.test(path) ? undefined : { contents: '', loader: 'js' };
      });
    },
  };
}

function flawIn(failure: unknown): string | undefined {
  const errors = (propertyOf(failure, 'errors') ?? []) as Message[];
  const { location, text } = errors.find((error) => error.location) ?? {};
  return location ? `${location.file}:${location.line}:${location.column + 1}: ${text}` : undefined;
}

export async function sourcesOf(served: string[]): Promise<Sources> {
  const modules = served.flatMap((file) => (PROFILE_FILE.test(file) ? toolsModulesOf(file) : file));
  const named = [...served, ...modules].map((file) => resolve(file));
  const targets = named.filter((file) => existsSync(file)).map((file) => realpathSync(file));
  const sources: Sources = { files: new Set([...named, ...targets]), folders: new Set() };
  await build({
    ...IMPORT_WALK,
    entryPoints: modules.map((file, index) => ({ in: resolve(file), out: String(index) })),
    outdir: '.',
    plugins: [noting(sources)],
  }).catch((failure: unknown) => (sources.flaw = flawIn(failure)));
  return sources;
}

/** The innermost place in the stack that is in one of these files, as `file:line:column`. */
export function placeIn(stack: string, { files }: Sources): string | undefined {
  const places = stack.matchAll(/(file:\/\/)?(\/.*?)(:\d+(?::\d+)?)\)?$/gm);
  for (const [, isUrl, path = '', position] of places) {
    const file = isUrl ? decodeURIComponent(path) : path;
    if (files.has(file)) return relative('.', file) + position;
  }
  return undefined;
}
