/** Loaded into each server, so that the benchmark can ask what it has used. */
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  process.on('message', (question) => {
    if (question === 'heap') globalThis.gc();
    const { user, system } = process.cpuUsage();
    process.send({ cpuMs: (user + system) / 1000, heapBytes: process.memoryUsage().heapUsed });
  });
  process.on('disconnect', () => process.exit(1));
}
