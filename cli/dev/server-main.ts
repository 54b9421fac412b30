/** The process that `troupe dev` starts anew for each version of the code, since Node forgets no module. */
import { once } from 'node:events';
import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { exit } from '../exit.js';
import { runServer, type ServeFlags } from '../serving/server-process.js';
import type { Mistake } from './server-child.js';

// Should `troupe dev` be killed outright, nobody else would stop this process or those that it started.
process.once('disconnect', () => {
  process.once('exit', () => process.kill(-process.pid, 'SIGKILL'));
  process.kill(process.pid, 'SIGTERM');
});

// What `runServer` would load only once it is waited for.
await Promise.all([import('../serving/live-console.js'), import('../loading/fingerprint.js')]);
process.send?.('warm');
const [flags] = (await once(process, 'message')) as [ServeFlags];
// Or a top-level await that never ends could not be told from one that is slow.
process.channel?.unref();

async function end(error: unknown): Promise<never> {
  const stack = new Secrets().stackOf(propertyOf(error, 'cause') ?? error);
  const mistake: Mistake = { message: messageOf(error), stack };
  await new Promise((sent) => process.send?.(mistake, sent));
  return exit(1);
}

await runServer(flags, end).catch(end);
