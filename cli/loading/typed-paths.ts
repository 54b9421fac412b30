import { resolve } from 'node:path';

const PATH_OPTIONS = [
  'stateDir',
  'tlsCert',
  'tlsKey',
  'tlsClientCa',
  'cardSigningKey',
  'secretFile',
];

/**
 * The options, with each path still meaning what it did in `folder`, where it was typed. An agent's
 * file may call `process.chdir` as it loads. If none has, messages keep the paths as they were typed.
 */
export function typedIn<Options extends object | undefined>(
  folder: string,
  options: Options,
): Options {
  if (!options || process.cwd() === folder) return options;
  const paths = Object.entries(options).flatMap(([name, value]) =>
    PATH_OPTIONS.includes(name) && typeof value === 'string'
      ? [[name, resolve(folder, value)]]
      : [],
  );
  return { ...options, ...Object.fromEntries(paths) };
}
