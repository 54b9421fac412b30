import { once } from 'node:events';
import { createServer } from 'node:http';
import { build } from 'esbuild';
import { onTestFinished } from 'vitest';
import { ROOT } from './files.js';

const RECORDER = `
  import { createBrowserReceiver } from '@statelyai/inspect';
  window.posted = [];
  window.received = [];
  addEventListener('message', ({ data }) => posted.push(data));
  createBrowserReceiver().subscribe((event) => received.push(event));
`;

/**
 * A page in place of Stately's hosted inspector. It records all that it is posted, and what of
 * that the package's own receiver accepts.
 */
export async function startStatelyStandIn() {
  const stdin = { contents: RECORDER, resolveDir: ROOT };
  const { outputFiles } = await build({ stdin, bundle: true, write: false });
  const requests: object[] = [];
  const server = createServer(({ url, headers }, response) => {
    requests.push({ url, headers });
    const isScript = url === '/recorder.js';
    response.setHeader('content-type', isScript ? 'text/javascript' : 'text/html');
    response.end(isScript ? outputFiles[0]!.text : '<script src="/recorder.js"></script>');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (server.closeAllConnections(), void server.close()));
  return { url: `http://127.0.0.1:${(server.address() as any).port}/inspect`, requests };
}
