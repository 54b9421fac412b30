import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Metafile } from 'esbuild';

/** The licences of the packages whose code is in these bundles. */
export function noticesOf(...bundles: Metafile[]): string {
  const outputs = bundles.flatMap((bundle) => Object.values(bundle.outputs));
  const files = outputs.flatMap(({ inputs }) => Object.keys(inputs));
  const folders = files.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
  const notices = [...new Set(folders)].sort().map((folder) => {
    const read = (name: string): string => readFileSync(join(folder, name), 'utf8').trim();
    const { name, version } = JSON.parse(read('package.json')) as Record<string, string>;
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    if (!licence) throw new Error(`${name} has no licence file, so it cannot be bundled`);
    return `# ${name} ${version}\n\n${read(licence)}\n`;
  });
  return notices.join('\n');
}
