import { hash } from 'node:crypto';
import { readFileSync, realpathSync } from 'node:fs';
import { dirname, extname, relative, resolve } from 'node:path';
import { build, type Plugin, stop } from 'esbuild';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { type Binding, DIGEST_PREFIX } from '../../storage/binding.js';
import type { LoadedAgent } from './agent-file.js';
import { CODE_EXTENSIONS, IMPORT_WALK } from './file-kinds.js';

/** Of the text, without regard to line endings or a byte-order mark. */
function digestOf(path: string): string {
  const text = new TextDecoder().decode(readFileSync(path)).replace(/\r\n?/g, '\n');
  return DIGEST_PREFIX + hash('sha256', text, 'hex');
}

const isCode = (path: string): boolean => CODE_EXTENSIONS.includes(extname(path));

/** An import that is not code is listed, but not read for imports of its own. */
const listOnly: Plugin = {
  name: 'list-only',
  setup(bundler) {
    bundler.onLoad({ filter: /./ }, ({ path }) =>
      isCode(path) ? undefined : { contents: '', loader: 'js' },
    );
  },
};

/** The files that `path` imports, however indirectly, relative to its folder. None is run. */
async function localImports(path: string): Promise<string[]> {
  const folder = dirname(path);
  try {
    const { metafile } = await build({
      ...IMPORT_WALK,
      entryPoints: [path],
      absWorkingDir: folder,
      metafile: true,
      plugins: [listOnly],
    });
    // An input that was imported with attributes has them after its name.
    const fileOf = (input: string): string => input.replace(/ with \{.*\}$/, '');
    const imports = Object.values(metafile.inputs).flatMap((input) => input.imports);
    const named = new Set(imports.map((imported) => fileOf(imported.path)));
    // A computed import brings in all that it could match, which may be the state directory too.
    return Object.keys(metafile.inputs)
      .map(fileOf)
      .filter((input) => named.has(input) || (isCode(input) && !input.includes('node_modules/')))
      .filter((input) => !input.startsWith('<') && resolve(folder, input) !== path);
  } catch (error) {
    throw new A2AConfigError(`the imports of ${path} cannot be listed: ${messageOf(error)}`);
  } finally {
    await stop();
  }
}

/** The code that the served file brings in, relative to its folder. */
async function codeOf(path: string, modules: string[] | undefined): Promise<string[]> {
  if (!modules) return localImports(path);
  const files = new Set<string>();
  for (const module of modules.map((name) => realpathSync(name))) {
    files.add(module);
    for (const name of await localImports(module)) files.add(resolve(dirname(module), name));
  }
  return Array.from(files, (name) => relative(dirname(path), name));
}

/** What a state directory is bound to. No path in it is absolute, so a checkout can move. */
export async function fingerprint(loaded: LoadedAgent): Promise<Binding> {
  const { agent, file, entry, model, modules } = loaded;
  const path = realpathSync(file);
  const imports = (await codeOf(path, modules)).toSorted();
  return {
    'the served file': digestOf(path),
    ...Object.fromEntries(
      imports.map((name) => [`the local import ${name}`, digestOf(resolve(dirname(path), name))]),
    ),
    entry,
    adapter: agent.adapter?.name ?? 'none',
    model: agent.adapter?.model ?? model ?? 'none',
    history: String(agent.adapter?.history ?? false),
  };
}
