import { setTimeout as sleep } from 'node:timers/promises';
import { createRemoteJWKSet, customFetch, type JWTVerifyGetKey } from 'jose';
import { A2AConfigError, messageOf, propertyOf, quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { isLoopback, outboundFetch } from '../../runtime/services/outbound.js';
import type { Logger } from '../../runtime/services/services.js';

const FETCH_TIMEOUT_MS = 5000;
/** How long a key that the issuer has withdrawn can still be accepted. */
const MAX_AGE_MS = 300_000;
/** However many tokens name unknown keys, the issuer is asked no more often than this. */
const MIN_INTERVAL_MS = 1000;

/** Whoever can change what this URL answers can sign in as anyone. */
function trustedUrl(what: string, given: unknown): URL {
  const url = typeof given === 'string' && URL.canParse(given) ? new URL(given) : undefined;
  const secure =
    url?.protocol === 'https:' || (url?.protocol === 'http:' && isLoopback(url.hostname));
  if (url && secure && !url.username && !url.password) return url;
  throw new A2AConfigError(`${what} must be an https URL without a password, or http on loopback`);
}

const causeOf = (error: unknown): string => messageOf(propertyOf(error, 'cause') ?? error);

export function discoveryUrlOf(issuer: string): string {
  return `${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`;
}

/** The URL of the issuer's keys, by OpenID Connect discovery. */
export async function discoverKeys(issuer: string): Promise<string> {
  const url = trustedUrl('without --jwks-url, --issuer', discoveryUrlOf(issuer));
  let document: unknown;
  try {
    const signal = AbortSignal.timeout(FETCH_TIMEOUT_MS);
    const response = await outboundFetch()(url, { redirect: 'manual', signal });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    document = await response.json();
  } catch (error) {
    throw new A2AConfigError(
      `${url.href} cannot be read (${causeOf(error)}); check --issuer, or give --jwks-url`,
    );
  }
  const named = propertyOf(document, 'issuer');
  if (named !== issuer) {
    throw new A2AConfigError(
      `${url.href} names the issuer ${quote(String(named))}; --issuer must match it exactly`,
    );
  }
  return trustedUrl(`the jwks_uri in ${url.href}`, propertyOf(document, 'jwks_uri')).href;
}

/** An issuer's public keys, fetched on first use. An issuer that is down is not the caller's fault. */
export class IssuerKeys {
  readonly #keys: ReturnType<typeof createRemoteJWKSet>;
  readonly #log: Logger;
  #askedAt = -Infinity;
  #asking?: Promise<void>;

  constructor(url: string, log: Logger) {
    this.#log = log;
    // With no end to its cooldown, jose fetches only when told to.
    this.#keys = createRemoteJWKSet(trustedUrl('--jwks-url', url), {
      cacheMaxAge: MAX_AGE_MS,
      cooldownDuration: Infinity,
      timeoutDuration: FETCH_TIMEOUT_MS,
      [customFetch]: outboundFetch(),
    });
  }

  readonly find: JWTVerifyGetKey = async (header, token) => {
    if (!this.#keys.fresh) await this.refresh();
    return this.#keys(header, token);
  };

  /** Waits its turn rather than being skipped, so the first token of a new key already works. */
  refresh(): Promise<void> {
    return (this.#asking ??= this.#ask().finally(() => (this.#asking = undefined)));
  }

  async #ask(): Promise<void> {
    await sleep(Math.max(0, this.#askedAt + MIN_INTERVAL_MS - performance.now()));
    this.#askedAt = performance.now();
    try {
      await this.#keys.reload();
    } catch (error) {
      const message = "the token issuer's keys cannot be fetched";
      this.#log.error({ cause: causeOf(error) }, message);
      throw new ProtocolError('NOT_ACCEPTING_WORK', `${message}; try again later`);
    }
  }
}
