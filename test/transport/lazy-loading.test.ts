import { expect, test } from 'vitest';
import { TROUPE, troupe, troupeServe } from '../support/command.js';
import { folder } from '../support/files.js';
import { officialClient } from '../support/official-clients.js';
import { message, resultText, SECRET } from '../support/rpc.js';

/** The built command, to which jose, gRPC and the SDK look as if they were not installed. */
function withoutPackages() {
  const cwd = folder({
    'agent.mjs': "export default { description: 'Echoes', run: (turn) => turn.text }",
    'hide.mjs': `export const resolve = (name, context, next) =>
      next(/^(jose|@grpc|@bufbuild|@a2a-js)/.test(name) ? 'not-installed' : name, context);`,
    'register.mjs': "(await import('node:module')).register('./hide.mjs', import.meta.url);",
  });
  return { cwd, program: [process.execPath, '--import', './register.mjs', TROUPE] };
}

test('every HTTP binding is served without loading jose, gRPC or the SDK', async () => {
  const { url } = await troupeServe(['agent.mjs'], withoutPackages());
  for (const binding of ['JSONRPC', 'HTTP+JSON', '0.3'] as const) {
    const { task } = await (await officialClient(binding, url)).send({ message: message('hi') });
    expect(resultText(task)).toBe('hi');
  }
});

test('--grpc-port without its packages gives the command that installs them', async () => {
  const how = { ...withoutPackages(), env: { TROUPE_SECRET: SECRET, TROUPE_PORT: '0' } };
  const { code, stderr } = await troupe(['serve', 'agent.mjs', '--grpc-port', '0'], how);
  expect(stderr).toContain('npm install @grpc/grpc-js @bufbuild/protobuf');
  expect(code).not.toBe(0);
});
