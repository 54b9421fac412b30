/**
 * The addresses of webhooks. Node's own look-up cannot be ended, and only two run at once in the
 * whole process, so a caller's name whose DNS hangs would hold up every other outbound call.
 */
import dns, { type LookupAddress } from 'node:dns';
import { systemClock } from '../../runtime/services/clock.js';

export type Resolve = (host: string) => Promise<LookupAddress[]>;

/** For the names that callers choose. It asks DNS directly, which takes no thread. 0 is no limit. */
export function fromDns(timeoutMs: number): Resolve {
  return async (host) => {
    const resolver = new dns.promises.Resolver();
    resolver.setServers(dns.getServers());
    let isLate = false;
    const timer = systemClock.setTimeout(
      () => {
        isLate = true;
        resolver.cancel();
      },
      timeoutMs || Infinity,
      { background: true },
    );
    const [v4, v6] = await Promise.allSettled([resolver.resolve4(host), resolver.resolve6(host)]);
    timer.cancel();
    const found = [v4, v6].flatMap((answer) =>
      answer.status === 'fulfilled'
        ? answer.value.map((address) => ({ address, family: answer === v4 ? 4 : 6 }))
        : [],
    );
    if (found.length > 0) return found;
    if (isLate) throw new Error(`DNS gave no answer for ${host} in ${timeoutMs / 1000} s`);
    throw v4.status === 'rejected' ? v4.reason : new Error(`${host} has no address`);
  };
}

/**
 * For the names in `--push-allow`, which may be in the hosts file. Posts to one host share a
 * look-up, so a name that hangs takes one thread.
 */
export function fromSystem(): Resolve {
  const underway = new Map<string, Promise<LookupAddress[]>>();
  return (host) => {
    const lookup =
      underway.get(host) ??
      dns.promises.lookup(host, { all: true }).finally(() => underway.delete(host));
    underway.set(host, lookup);
    return lookup;
  };
}
