import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { expectText, useBrowser } from '../support/browser.js';
import { launch } from '../support/command.js';
import { folder } from '../support/files.js';
import { rpcClient } from '../support/rpc.js';

const open = useBrowser();

const named = (name: string) =>
  `export default { name: '${name}', description: 'Says', run() {} };`;

test('a tab that is open on the console of troupe dev follows the next server by itself', async () => {
  const cwd = folder({ 'agent.ts': named('Elder') });
  const { output, kill } = launch(['dev', 'agent.ts', '--port', '0'], { cwd });
  onTestFinished(() => kill('SIGTERM').then(() => {}));
  await expect.poll(() => output.stdout).toMatch(/Console: .*\n/);
  const [url, consoleUrl] = output.stdout.match(/http\S+/g)!;
  const page = await open(consoleUrl!);
  await expectText(page.locator('body')).toContain('Elder');

  writeFileSync(join(cwd, 'agent.ts'), named('Younger'));
  await expectText(page.locator('body')).toContain('Younger');
  await expectText(page.locator('.masthead .badge')).toBe('Live');
  const { id } = await rpcClient(url!, {}).send('hi');
  await expect.poll(() => page.content()).toContain(id.slice(-6));
});
