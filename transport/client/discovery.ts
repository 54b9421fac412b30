import { Setback } from '../../machines/client.js';
import { AGENT_CARD_PATH, type AgentCard } from '../../machines/protocol/agent-card.js';
import { propertyOf } from '../../machines/protocol/errors.js';
import { LEGACY_CARD_PATH } from '../bindings/legacy/card.js';
import { chooseDialect, matchSecurity } from './card-terms.js';
import { bodyOf, type Http } from './http.js';
import type { ClientSettings } from './options.js';
import { Peer } from './peer.js';
import { asOutage, peerSetback, unusable } from './setbacks.js';

const MAX_CARD_BYTES = 1024 * 1024;
const CARD_KEPT_MS = 5 * 60_000;

interface Found {
  card: AgentCard;
  /** As it was served, which is what a signature is over. */
  given: unknown;
  /** Where it was served, after any redirect. */
  url: URL;
}

/** Where the card may be, the likeliest first. */
function addressesOf({ cardUrl, endpoint }: ClientSettings): URL[] {
  if (cardUrl) return [new URL(cardUrl)];
  if (endpoint.pathname.endsWith('.json')) return [endpoint];
  const base = endpoint.href.replace(/\/$/, '');
  return [AGENT_CARD_PATH, LEGACY_CARD_PATH].map((path) => new URL(base + path));
}

/** Without the query, which may hold a key. */
const shown = ({ origin, pathname }: URL): string => origin + pathname;

/** Finds out from its card how to talk to an agent, and remembers that for a while. */
export class Discovery {
  readonly #http: Http;
  readonly #settings: ClientSettings;
  #kept?: Pick<Found, 'card' | 'url'> & { until: number };

  constructor(http: Http, settings: ClientSettings) {
    this.#http = http;
    this.#settings = settings;
  }

  async peer(signal: AbortSignal): Promise<Peer> {
    const { card, url } = await this.#current(signal);
    const { maxResponseBytes, streaming } = this.#settings;
    try {
      return new Peer(this.#http, {
        card,
        dialect: chooseDialect(card, url, this.#settings),
        apiKeyHeader: matchSecurity(card, this.#settings),
        maxResponseBytes,
        streaming,
      });
    } catch (error) {
      this.forget();
      throw error;
    }
  }

  /** The next call reads the card again. */
  forget(): void {
    if (this.#kept) this.#kept.until = 0;
  }

  async card(signal: AbortSignal): Promise<AgentCard> {
    return (await this.#current(signal)).card;
  }

  async extendedCard(signal: AbortSignal): Promise<AgentCard> {
    const given = await (await this.peer(signal)).extendedCard(signal);
    const { readCard } = await import('./card-reader.js');
    const card = readCard(given, `the extended card of ${this.#settings.endpoint.origin}`);
    await this.#verify({ given, card });
    return card;
  }

  async #current(signal: AbortSignal): Promise<Pick<Found, 'card' | 'url'>> {
    if (this.#kept && this.#kept.until > Date.now()) return this.#kept;
    const { card, given, url } = await this.#find(signal);
    await this.#verify({ given, card });
    this.#kept = { card, url, until: Date.now() + CARD_KEPT_MS };
    return this.#kept;
  }

  /** Not every server says 404 for an address that it lacks: some refuse it, or serve a page. */
  async #find(signal: AbortSignal): Promise<Found> {
    const addresses = addressesOf(this.#settings);
    let refusal: Setback | undefined;
    for (const url of addresses) {
      try {
        return await this.#fetch(url, signal);
      } catch (error) {
        if (!(error instanceof Setback) || error.outlook.retry !== 'never') throw refusal ?? error;
        if (propertyOf(error.error, 'status') !== 404) refusal ??= error;
      }
    }
    if (refusal) throw refusal;
    const missing = unusable(
      `there is no Agent Card at ${addresses.map(shown).join(' or ')} (HTTP 404); ` +
        "give the agent's base URL, or the card's exact address as cardUrl (--card-url)",
      'CARD_NOT_FOUND',
    );
    throw this.#kept ? asOutage(missing) : missing;
  }

  async #fetch(url: URL, signal: AbortSignal): Promise<Found> {
    const { protocolVersion = '1.0' } = this.#settings;
    const headers = { Accept: 'application/json', 'A2A-Version': protocolVersion };
    const response = await this.#http.request({ method: 'GET', url, headers }, signal);
    const given = await bodyOf(response, MAX_CARD_BYTES, 'a card must be smaller');
    if (response.status >= 300) throw peerSetback(response, given);
    const { readCard } = await import('./card-reader.js');
    return { card: readCard(given, shown(url)), given, url: response.url };
  }

  async #verify({ given, card }: Omit<Found, 'url'>): Promise<void> {
    const { cardKey, cardKeyFile } = this.#settings;
    if (cardKey === undefined && cardKeyFile === undefined) return;
    const { verifyCard } = await import('./card-signature.js');
    await verifyCard(given, card, this.#settings);
  }
}
