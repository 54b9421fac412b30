/**
 * Makes the JavaScript in `dist`. Node spends about a millisecond on each file that it loads, so
 * the source is bundled. The library and the command share their chunks, and so their classes.
 */
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { noticesOf } from './notices.js';

const { dependencies, peerDependencies } = JSON.parse(
  readFileSync('package.json', 'utf8'),
) as Record<string, object>;

/** Every command starts by loading its many small files. It parses nothing from the network. */
const INLINED = ['yargs'];

const { metafile } = await build({
  entryPoints: [
    'index.ts',
    'testing/index.ts',
    'cli/main.ts',
    'cli/dev/server-main.ts',
    'runtime/extensions/schema-worker.ts',
    'storage/lmdb/check-worker.ts',
  ],
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  external: Object.keys({ ...dependencies, ...peerDependencies }).filter(
    (name) => !INLINED.includes(name),
  ),
  sourcemap: true,
  metafile: true,
  logLevel: 'warning',
});
chmodSync('dist/cli/main.js', 0o755);

const page = await build({
  entryPoints: ['console.tsx', 'bridge.tsx', 'style.css', 'icon.svg'].map(
    (name) => `transport/console/page/${name}`,
  ),
  outdir: 'dist/page',
  bundle: true,
  minify: true,
  format: 'esm',
  loader: { '.svg': 'copy' },
  metafile: true,
  logLevel: 'warning',
});

writeFileSync('dist/NOTICES.txt', noticesOf(metafile, page.metafile));
