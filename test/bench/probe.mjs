/** Loaded into each server, so that the benchmark can ask what it has used, and set its clock. */
import { isMainThread } from 'node:worker_threads';

const { now } = Date;
const aheadMs = Number(process.env.BENCH_AHEAD_MS);
if (aheadMs > 0) Date.now = () => now() + aheadMs;

if (isMainThread) {
  process.on('message', (question) => {
    if (question === 'heap') globalThis.gc();
    const { user, system } = process.cpuUsage();
    process.send({ cpuMs: (user + system) / 1000, heapBytes: process.memoryUsage().heapUsed });
  });
  process.on('disconnect', () => process.exit(1));
}
