import type { AgentCard, SecurityScheme } from '../../../machines/protocol/agent-card.js';
import { LEGACY_VERSION } from '../version.js';

/** Where the card was before 0.3, and where clients of that time still look. */
export const LEGACY_CARD_PATH = '/.well-known/agent.json';

function legacyScheme(scheme: SecurityScheme): object {
  const { httpAuthSecurityScheme: http, apiKeySecurityScheme: key } = scheme;
  const { openIdConnectSecurityScheme: oidc } = scheme;
  if (http) return { type: 'http', ...http };
  if (key) return { type: 'apiKey', in: key.location, name: key.name };
  return oidc ? { type: 'openIdConnect', ...oidc } : { type: 'mutualTLS' };
}

function mapValues<T>(record: Record<string, T>, change: (value: T) => unknown): object {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value)]));
}

/**
 * One card that both versions can read, since each ignores the other's fields. A request without
 * a version means 0.3, but many 1.0 clients leave it out when they fetch the card.
 */
export function withLegacyFields(card: AgentCard): object {
  const { supportedInterfaces, securitySchemes, securityRequirements, capabilities } = card;
  const legacy = supportedInterfaces.find((one) => one.protocolVersion === LEGACY_VERSION);
  return {
    ...card,
    protocolVersion: `${LEGACY_VERSION}.0`,
    url: legacy?.url,
    preferredTransport: legacy?.protocolBinding,
    supportsAuthenticatedExtendedCard: capabilities.extendedAgentCard,
    securitySchemes:
      securitySchemes &&
      mapValues(securitySchemes, (scheme) => ({ ...scheme, ...legacyScheme(scheme) })),
    security: securityRequirements?.map(({ schemes }) =>
      mapValues(schemes, ({ list = [] }) => list),
    ),
  };
}
