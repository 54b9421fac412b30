import { AgentCard as SdkCard, SecurityScheme } from '@a2a-js/sdk';
import { isLegacyAgentCard, parseLegacyAgentCard } from '@a2a-js/sdk/compat/v0_3/client';
import type { AgentCard } from '../../machines/protocol/agent-card.js';
import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import { unusable } from './setbacks.js';

/** What ProtoJSON leaves out when it is empty, and what real cards leave out anyway. */
const EMPTY = {
  name: '',
  description: '',
  version: '',
  capabilities: {},
  defaultInputModes: [],
  defaultOutputModes: [],
  skills: [],
};

const withoutNulls = (value: object): Record<string, unknown> =>
  Object.fromEntries(Object.entries(value).filter(([, item]) => item !== null));

function legacyCardOf(given: Record<string, unknown>): SdkCard {
  const skills = Array.isArray(given.skills) ? given.skills.filter(isObject) : [];
  const tagged = skills.map((skill) => ({ tags: [], ...withoutNulls(skill) }));
  return parseLegacyAgentCard({ ...EMPTY, ...withoutNulls(given), skills: tagged });
}

/** A server on the official SDK sends a scheme as it holds it: `{ scheme: { $case, value } }`. */
function currentCardOf(given: Record<string, unknown>): SdkCard {
  const card = SdkCard.fromJSON(given);
  const schemes = isObject(given.securitySchemes) ? given.securitySchemes : {};
  for (const [name, held] of Object.entries(schemes)) {
    const scheme = propertyOf(held, 'scheme');
    if (!isObject(scheme) || typeof scheme.$case !== 'string') continue;
    card.securitySchemes[name] = SecurityScheme.fromJSON({ [scheme.$case]: scheme.value });
  }
  return card;
}

/** A card of either version, as 1.0 has it. */
export function readCard(given: unknown, where: string): AgentCard {
  try {
    if (!isObject(given)) throw new Error('it is not a JSON object');
    const parsed = isLegacyAgentCard(given) ? legacyCardOf(given) : currentCardOf(given);
    if (parsed.supportedInterfaces.length === 0) throw new Error('it names no interface');
    const card: AgentCard = { ...EMPTY, ...(SdkCard.toJSON(parsed) as AgentCard) };
    const supportedInterfaces = parsed.supportedInterfaces.map(({ tenant, ...rest }) => ({
      ...rest,
      ...(tenant && { tenant }),
    }));
    return { ...card, supportedInterfaces };
  } catch (error) {
    throw unusable(`${where} is not an Agent Card: ${messageOf(error)}`, 'CARD_INVALID');
  }
}
