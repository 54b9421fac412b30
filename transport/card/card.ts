import { hash } from 'node:crypto';
import type { Middleware } from 'koa';
import type { AgentCard, AgentExtension } from '../../machines/protocol/agent-card.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { builtInExtensions } from '../../runtime/extensions/declared.js';
import type { Backend } from '../http/exchange.js';
import { baseUrlOf, interfacesOf } from './interfaces.js';
import { withLegacyFields } from '../bindings/legacy/card.js';
import { askedVersion, LEGACY_VERSION, versionOf } from '../bindings/version.js';

export const DEFAULT_NAME = 'agent';
export const DEFAULT_VERSION = '1.0.0';

export function extensionsOf({ agent, settings }: Backend): AgentExtension[] {
  const keepSteps = {
    uri: KEEP_STEPS_URI,
    description: 'Retries a failed task with its finished steps',
  };
  return [
    ...builtInExtensions(settings),
    ...(agent.resumable ? [keepSteps] : []),
    ...(agent.extensions ?? []),
  ];
}

function cardOf(
  backend: Backend,
  baseUrl: string,
  more?: Backend['agent']['extendedCard'],
): AgentCard {
  const { agent, settings, authenticator } = backend;
  const { name = DEFAULT_NAME, version = DEFAULT_VERSION, description } = agent;
  const { provider, documentationUrl, iconUrl } = agent;
  const further = more?.skills ?? [];
  const skills = (agent.skills ?? [{ id: name, name, description }])
    .filter((skill) => !further.some(({ id }) => id === skill.id))
    .concat(further);
  return {
    name,
    description: more?.description ?? description,
    version,
    provider,
    documentationUrl,
    iconUrl,
    supportedInterfaces: interfacesOf(backend, baseUrl),
    capabilities: {
      streaming: true,
      pushNotifications: settings.push,
      extendedAgentCard: agent.extendedCard && true,
      extensions: extensionsOf(backend),
    },
    ...authenticator.security,
    defaultInputModes: agent.inputModes ?? ['text/plain', 'application/json'],
    defaultOutputModes: agent.outputModes ?? ['text/plain', 'application/json'],
    // The protocol requires at least one skill, and at least one tag on each.
    skills: skills.map((skill) => ({ ...skill, tags: skill.tags ?? [skill.id] })),
  };
}

export async function extendedCardOf(backend: Backend, baseUrl: string): Promise<AgentCard> {
  const { agent, signer } = backend;
  if (!agent.extendedCard) {
    throw new ProtocolError('UNSUPPORTED_OPERATION', 'this agent has no extended card');
  }
  const card = cardOf(backend, baseUrl, agent.extendedCard);
  return signer?.sign(card, baseUrl) ?? card;
}

export function serveCard(backend: Backend): Middleware {
  const { settings, signer } = backend;
  const startedAt = new Date();
  return async (ctx) => {
    const baseUrl = baseUrlOf(ctx, backend);
    const card = cardOf(backend, baseUrl);
    const legacy = settings.legacy && versionOf(askedVersion(ctx)) === LEGACY_VERSION;
    ctx.set('Cache-Control', `${settings.publicCard ? 'public' : 'private'}, max-age=300`);
    ctx.vary('A2A-Version');
    // Two signatures of one card may differ, so a signed card's tag is weak, and leaves them out.
    const tag = hash('sha256', JSON.stringify([card, legacy, signer?.publicKey]), 'base64url');
    ctx.etag = signer ? `W/"${tag}"` : tag;
    ctx.lastModified = startedAt;
    const signed = (await signer?.sign(card, baseUrl)) ?? card;
    ctx.body = legacy ? withLegacyFields(signed) : signed;
    if (ctx.fresh) ctx.status = 304;
  };
}
