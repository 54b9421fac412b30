/** What the bundle does so that a start loads no more than it needs. */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Plugin } from 'esbuild';

/**
 * To import CommonJS, Node first parses all of it for the names of its exports, and to import one of
 * its own modules, it loads all that the module would otherwise load on demand. `require` does neither.
 */
const REQUIRED =
  /^(?:node:.*|koa|@koa\/(?:router|cors)|ajv|ajv-formats|xstate|pino|lmdb|jiti|esbuild|fs-native-extensions|safe-stable-stringify|co-body\/.*|assert|fs|path|url|util)$/;

const STAND_INS: Record<string, string> = {
  // yargs measures its help, which here is ASCII. This package prepares for every emoji as it loads.
  'string-width': 'export default (text) => text.length',
  // Of koa-body's parsers, only the one that reads bytes is used. That one is not bundled.
  formidable: 'export default undefined',
  'co-body': "export { default as text } from 'co-body/lib/text.js'; export let json, form",
};

/** A module that passes on the exports of another. esbuild keeps those that are used. */
function requiring(name: string): string {
  const names = Object.keys(createRequire(import.meta.url)(name) as object);
  const exports = names
    .filter((key) => key !== 'default')
    .map(
      (key) => `const $${key} = /* @__PURE__ */ (() => all.${key})(); export { $${key} as ${key} }`,
    );
  return [`const all = require('${name}'); export default all`, ...exports].join('\n');
}

export const quickImports: Plugin = {
  name: 'quick-imports',
  setup(build) {
    // The suffix gives each importer its own copy, or each would be a chunk.
    build.onResolve({ filter: REQUIRED }, ({ path, kind, importer }) =>
      kind === 'import-statement'
        ? { path, namespace: 'required', suffix: `?${basename(importer)}` }
        : { path, external: true },
    );
    build.onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
      contents: requiring(path),
    }));

    build.onResolve({ filter: /^(?:string-width|formidable|co-body)$/ }, ({ path }) => ({
      path,
      namespace: 'stand-in',
    }));
    build.onLoad({ filter: /./, namespace: 'stand-in' }, ({ path }) => ({
      contents: STAND_INS[path],
    }));

    // koa-body checks its options with zod. Imported in this way, only what it uses is kept.
    build.onLoad({ filter: /koa-body.dist.esm.types\.js$/ }, ({ path }) => {
      const zod = JSON.stringify(fileURLToPath(import.meta.resolve('zod')));
      return {
        contents: readFileSync(path, 'utf8').replace("{ z } from 'zod'", `* as z from ${zod}`),
      };
    });
  },
};
