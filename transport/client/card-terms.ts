/** What an Agent Card and the caller's settings agree on. */
import type {
  AgentCard,
  AgentInterface,
  SecurityRequirement,
  SecurityScheme,
} from '../../machines/protocol/agent-card.js';
import { A2AConfigError, quote } from '../../machines/protocol/errors.js';
import { isLoopback } from '../http/loopback.js';
import type { Dialect } from './dialects.js';
import { A2AAuthError } from './errors.js';
import type { ClientSettings } from './options.js';

function dialectOf({ url, protocolBinding, protocolVersion, tenant }: AgentInterface): Dialect[] {
  const name = protocolBinding.toUpperCase().replace(/[^A-Z]/g, '');
  const isRest = name === 'HTTPJSON' || name === 'REST';
  const isLegacy = /^v?0\.[23]\b/.test(protocolVersion);
  if (!(isRest || name === 'JSONRPC') || !(isLegacy || /^(v?1\b|$)/.test(protocolVersion)))
    return [];
  const binding = isRest ? 'HTTP+JSON' : 'JSONRPC';
  return [isLegacy ? { url, binding, version: '0.3' } : { url, binding, version: '1.0', tenant }];
}

const portOf = ({ port, protocol }: URL): string => port || (protocol === 'https:' ? '443' : '80');

/** A server often knows itself only by the address that it binds. Its port must be the one we called. */
function reachable(named: URL, cardUrl: URL): URL {
  const isItself = isLoopback(named.hostname) || ['0.0.0.0', '[::]'].includes(named.hostname);
  return isItself && portOf(named) === portOf(cardUrl) ? onOriginOf(cardUrl, named) : named;
}

const onOriginOf = ({ origin }: URL, { pathname, search }: URL): URL =>
  new URL(origin + pathname + search);

/** A proxy mostly adds to the start of a path, so its end tells which interface is meant. */
function likeness(given: string, named: URL): number {
  const [path = '', end = ''] = [new URL(given), named].map((url) =>
    url.pathname.replace(/\/$/, ''),
  );
  return path.endsWith(end) ? end.length : 0;
}

/** The first interface that we speak, in the newest version, on the origin that served the card. */
export function chooseDialect(card: AgentCard, cardUrl: URL, settings: ClientSettings): Dialect {
  const { interfaceUrl, transports = [], protocolVersion } = settings;
  const rank = ({ binding }: Dialect): number => {
    const index = transports.findIndex((name) => name === binding.toLowerCase());
    return index < 0 ? transports.length : index;
  };
  const spoken = card.supportedInterfaces
    .flatMap(dialectOf)
    .filter((one) => one.version === (protocolVersion ?? one.version))
    .toSorted((a, b) => rank(a) - rank(b) || b.version.localeCompare(a.version));
  const addressed = spoken
    .filter(({ url }) => url !== '' && URL.canParse(url, cardUrl.href))
    .map((dialect) => ({ dialect, url: reachable(new URL(dialect.url, cardUrl), cardUrl) }));
  if (interfaceUrl && spoken[0]) {
    const [likeliest] = addressed.toSorted(
      (a, b) => likeness(interfaceUrl, b.url) - likeness(interfaceUrl, a.url),
    );
    return { ...(likeliest?.dialect ?? spoken[0]), url: interfaceUrl };
  }
  const chosen = addressed.find(({ url }) => url.origin === cardUrl.origin);
  if (chosen) return { ...chosen.dialect, url: chosen.url.href };
  if (spoken[0]) {
    const named = addressed.find(({ url }) => /^https?:$/.test(url.protocol))?.url;
    const problem = named ? `points to another origin, ${named.origin}` : 'names no usable URL';
    const here = named ? onOriginOf(cardUrl, named).href : "the interface's address";
    throw new A2AConfigError(
      `the Agent Card at ${cardUrl.origin} ${problem}; if the agent is reached where its card is, ` +
        `set interfaceUrl (--interface-url) to ${here}` +
        (named ? '; if it is at the other and you trust that, use it as the endpoint' : ''),
    );
  }
  const offered = card.supportedInterfaces.map((one) =>
    quote(`${one.protocolBinding} ${one.protocolVersion}`),
  );
  throw new A2AConfigError(
    `the Agent Card offers ${offered.slice(0, 8).join(', ') || 'no interface'}, but this call needs ` +
      `jsonrpc or http+json in A2A ${protocolVersion ?? '1.0 or 0.3'}`,
  );
}

const CERTIFICATE = 'a client certificate';
const UNDEFINED = 'of a kind that it does not define';

/** A scheme in the words of our options: `bearer`, `api_key in header X-Key`. */
export function schemeName(scheme: SecurityScheme = {}): string {
  const { httpAuthSecurityScheme: http, apiKeySecurityScheme: key } = scheme;
  if (http) return http.scheme?.toLowerCase() ?? '';
  if (key) return `api_key in ${key.location?.toLowerCase()} ${key.name}`;
  if (scheme.oauth2SecurityScheme || scheme.openIdConnectSecurityScheme) return 'bearer';
  return scheme.mtlsSecurityScheme ? CERTIFICATE : UNDEFINED;
}

/** Throws unless the credential meets a requirement. Returns the card's header for an API key. */
export function matchSecurity(card: AgentCard, settings: ClientSettings): string | undefined {
  const { credential, clientCertFile } = settings;
  const headerIn = (need: string): string | undefined =>
    /^api_key in header ([\w-]+)$/.exec(need)?.[1];
  const isMet = (need: string): boolean => {
    if (need === CERTIFICATE) return clientCertFile !== undefined;
    if (need === UNDEFINED) return credential !== undefined;
    if (credential?.scheme !== 'api_key') return need === credential?.scheme;
    const header = headerIn(need)?.toLowerCase();
    return header !== undefined && header === (credential.header?.toLowerCase() ?? header);
  };
  const needsOf = ({ schemes = {} }: Partial<SecurityRequirement>): string[] =>
    Object.keys(schemes).map((name) => schemeName(card.securitySchemes?.[name]));
  const choices = (card.securityRequirements ?? []).map(needsOf);
  if (choices.length === 0) return undefined;
  const met = choices.find(
    (needs) => needs.every(isMet) && new Set(needs.flatMap((one) => headerIn(one) ?? [])).size <= 1,
  );
  if (met) return met.map(headerIn).find(Boolean);

  const wanted = choices.slice(0, 8).map((needs) => quote(needs.join(' and ')));
  const header = credential?.header === undefined ? '' : ` in header ${credential.header}`;
  const given = credential ? `the credential is ${credential.scheme}${header}` : 'none was given';
  throw new A2AAuthError(
    `the Agent Card requires the credential ${wanted.join(' or ')}, but ${given}`,
  );
}
