/** A volume as Kubernetes' `fsGroup` leaves it at each start of a pod. */
import { appendFileSync, chmodSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inShell, troupe, troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { resultText, SECRET } from '../support/rpc.js';

const AGENT = { 'agent.mjs': "export default { description: 'Echoes', run: (t) => t.text };" };
const SERVE = ['agent.mjs', '--state-dir', 'state'];
const FLAG = '--allow-group-access';
const env = { TROUPE_SECRET: SECRET, TROUPE_PORT: '0' };

test('the refusal names the flag, with which the state is served, rebound, compacted and restored', async () => {
  const cwd = folder(AGENT);
  const first = await troupeServe(SERVE, { cwd });
  const { id } = await first.send('kept');
  await first.kill('SIGTERM');
  await inShell('chmod -R g+rwX state && chmod g+s state', { cwd });
  const refusal = async (...flags: string[]) =>
    (await troupe(['serve', ...SERVE, ...flags], { cwd, env })).stderr;
  expect(await refusal()).toMatch(/open to other users \(mode 770\).*add --allow-group-access/);

  appendFileSync(join(cwd, 'agent.mjs'), '// changed');
  const [rebind] = /troupe state rebind .*/.exec(await refusal(FLAG))!;
  expect((await inShell(rebind, { cwd })).code).toBe(0);
  const second = await troupeServe([...SERVE, FLAG], { cwd });
  expect(resultText(await second.get(id))).toBe('kept');

  await second.kill('SIGTERM');
  expect((await troupe(['state', 'compact', 'state', FLAG], { cwd })).code).toBe(0);

  mkdirSync(join(cwd, 'volume'));
  chmodSync(join(cwd, 'volume'), 0o2770);
  expect((await troupe(['state', 'restore', 'state', 'volume', FLAG], { cwd })).code).toBe(0);
}, 120_000);
