/** Where a webhook may point. Without this, a caller could use the server to reach its network. */
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import type { Resolve } from './names.js';

const GLOBAL_UNICAST = ipaddr.parseCIDR('2000::/3');

export function isPublicAddress(address: string): boolean {
  const parsed = ipaddr.process(address);
  return parsed.range() === 'unicast' && (parsed.kind() === 'ipv4' || parsed.match(GLOBAL_UNICAST));
}

/** Whether `--push-allow` names the URL's host, with its port or without one. */
export function isAllowed({ hostname, port, protocol }: URL, allowed: readonly string[]): boolean {
  const withPort = `${hostname}:${port || (protocol === 'https:' ? 443 : 80)}`;
  return allowed.some((entry) => {
    const host = isIP(entry) === 6 ? `[${entry}]` : entry;
    return [hostname, withPort].includes(host.toLowerCase());
  });
}

/** Finishes the sentence "The URL …". It never repeats the URL, which may hold a secret. */
export function objectionTo(given: string, allowed: readonly string[]): string | undefined {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) return 'must be an https URL';
  if (url.username || url.password) return 'must hold no password; use authentication';
  if (isAllowed(url, allowed)) return undefined;
  const unless = `unless the server has --push-allow ${url.hostname}`;
  if (url.protocol !== 'https:') return `must be an https URL, ${unless}`;
  const host = url.hostname.replace(/^\[(.*)\]$/, '$1');
  const isPrivate = isIP(host) ? !isPublicAddress(host) : /(^|\.)localhost\.?$/.test(host);
  return isPrivate ? `must name a public host, ${unless}` : undefined;
}

/** As a socket's `lookup`. */
export function lookupBy(resolve: Resolve): LookupFunction {
  return (host, { all }, callback) =>
    void resolve(host).then(
      (addresses) =>
        all
          ? callback(null, addresses)
          : callback(null, addresses[0]?.address ?? '', addresses[0]?.family),
      (error: Error) => callback(error, ''),
    );
}

/**
 * A socket's `lookup` that refuses a name with any address that is not public. The socket
 * connects to what this returns, so a name cannot change between the check and the use.
 */
export function publicOnly(resolve: Resolve): LookupFunction {
  return lookupBy(async (host) => {
    const addresses = await resolve(host);
    if (addresses.every(({ address }) => isPublicAddress(address))) return addresses;
    throw new Error(`${host} has an address that is not public, and --push-allow does not name it`);
  });
}
