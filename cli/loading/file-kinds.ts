/** How a file is told by its name, and how the imports of code are followed without running any. */
import type { BuildOptions } from 'esbuild';

export const PROFILE_FILE = /\.(ya?ml|jsonc?)$/i;

export const CODE_EXTENSIONS = ['.ts', '.tsx', '.mts', '.cts', '.js', '.jsx', '.mjs', '.cjs'];

/** A build that reaches every local import and no package, and writes nothing. */
export const IMPORT_WALK = {
  bundle: true,
  packages: 'external',
  external: ['a2a-troupe'],
  platform: 'node',
  format: 'esm',
  resolveExtensions: [...CODE_EXTENSIONS, '.json'],
  write: false,
  logLevel: 'silent',
} satisfies BuildOptions;
