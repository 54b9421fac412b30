import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { loadProfile } from '../../index.js';
import { folder } from '../support/files.js';

const agents = () =>
  join(
    folder({
      'agents.yaml': `profiles:
  desk: { description: Helps, tools: ./tools.ts, subagents: [inner] }
  notes: { description: Notes }
  inner: { description: Is not served }
export: [desk, notes]`,
      'tools.ts': `import { defineTool } from 'a2a-troupe';
        export const now = defineTool({ description: 'Tells', inputSchema: {}, execute: () => 1 });`,
    }),
    'agents.yaml',
  );

test('a profile comes with its tools and subagents, from a folder that has no install', async () => {
  expect(await loadProfile(pathToFileURL(agents()), { entry: 'desk' })).toMatchObject({
    name: 'desk',
    tools: { now: { description: 'Tells' } },
    subagents: { inner: { description: 'Is not served' } },
  });
});

test.each([
  [{}, 'exports several agents; give entry one of: desk, notes'],
  [{ entry: 'inner' }, 'does not export inner'],
  [{ entri: 'desk' }, 'did you mean entry?'],
])('the options %o are refused', async (options, cause) => {
  await expect(loadProfile(agents(), options)).rejects.toThrow(cause);
});

test('a file that is not there is named', async () => {
  await expect(loadProfile('none.yaml')).rejects.toThrow('there is no profile file none.yaml');
});
