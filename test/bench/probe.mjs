/** Loaded into each server, so that the benchmark can ask what it has used, and set its clock. */
import { existsSync, readFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

const { now } = Date;
const aheadMs = Number(process.env.BENCH_AHEAD_MS);
if (aheadMs > 0) Date.now = () => now() + aheadMs;

/** On Linux, `maxRSS` starts from the size of the process that forked this one. */
function peakKiB() {
  if (!existsSync('/proc/self/status')) return process.resourceUsage().maxRSS;
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]);
}

if (isMainThread) {
  process.on('message', (question) => {
    if (question === 'heap') globalThis.gc();
    const { user, system } = process.cpuUsage();
    const { heapUsed, rss } = process.memoryUsage();
    process.send({
      cpuMs: (user + system) / 1000,
      heapBytes: heapUsed,
      residentBytes: rss,
      peakBytes: 1024 * peakKiB(),
    });
  });
  process.on('disconnect', () => process.exit(1));
}
