import type { AgentCard } from '../../machines/protocol/agent-card.js';
import { chooseDialect, matchSecurity } from './card-terms.js';
import { bodyOf, type Http } from './http.js';
import type { ClientSettings } from './options.js';
import { Peer } from './peer.js';
import { peerSetback, unusable } from './setbacks.js';

const MAX_CARD_BYTES = 1024 * 1024;
const CARD_KEPT_MS = 5 * 60_000;

/** Finds out from its card how to talk to an agent, and remembers that for a while. */
export class Discovery {
  readonly #http: Http;
  readonly #settings: ClientSettings;
  #kept?: { card: AgentCard; until: number };

  constructor(http: Http, settings: ClientSettings) {
    this.#http = http;
    this.#settings = settings;
  }

  async peer(signal: AbortSignal): Promise<Peer> {
    const card = await this.card(signal);
    try {
      return new Peer(this.#http, {
        card,
        dialect: chooseDialect(card, this.#settings),
        apiKeyHeader: matchSecurity(card, this.#settings),
        maxResponseBytes: this.#settings.maxResponseBytes,
      });
    } catch (error) {
      this.forget();
      throw error;
    }
  }

  /** The next call reads the card again. */
  forget(): void {
    this.#kept = undefined;
  }

  async card(signal: AbortSignal): Promise<AgentCard> {
    if (this.#kept && this.#kept.until > Date.now()) return this.#kept.card;
    const { cardUrl: url, protocolVersion = '1.0' } = this.#settings;
    const headers = { Accept: 'application/json', 'A2A-Version': protocolVersion };
    const response = await this.#http.request({ method: 'GET', url, headers }, signal);
    const body = await bodyOf(response, MAX_CARD_BYTES);
    if (response.status === 404) {
      const problem = `there is no Agent Card at ${url.href} (HTTP 404); give the agent's base URL`;
      throw unusable(problem, 'CARD_NOT_FOUND');
    }
    if (response.status >= 300) throw peerSetback(response, body);
    const card = await this.read(body);
    this.#kept = { card, until: Date.now() + CARD_KEPT_MS };
    return card;
  }

  /** Parses a card, and checks its signature if a key is trusted. */
  async read(given: unknown): Promise<AgentCard> {
    const { cardUrl, cardKey, cardKeyFile } = this.#settings;
    const { readCard } = await import('./card-reader.js');
    const card = readCard(given, cardUrl.href);
    if (cardKey !== undefined || cardKeyFile !== undefined) {
      const { verifyCard } = await import('./card-signature.js');
      await verifyCard(given, card, this.#settings);
    }
    return card;
  }
}
