import { hash } from 'node:crypto';
import type { Context, Middleware } from 'koa';
import type { AgentCard } from '../machines/agent-card.js';
import type { CardFields } from '../runtime/agent-values.js';
import { builtInExtensions } from '../runtime/extensions/declared.js';
import type { Authenticator } from './authentication.js';
import { isLoopback, originOf } from './loopback.js';
import type { Settings } from './settings.js';
import { PROTOCOL_VERSION } from './version.js';

export const DEFAULT_NAME = 'agent';
export const DEFAULT_VERSION = '1.0.0';

function cardOf(
  agent: CardFields,
  { security }: Authenticator,
  settings: Settings,
  baseUrl: string,
): AgentCard {
  const { name = DEFAULT_NAME, version = DEFAULT_VERSION, description } = agent;
  const { provider, documentationUrl, iconUrl } = agent;
  const skills = agent.skills ?? [{ id: name, name, description }];
  return {
    name,
    description,
    version,
    provider,
    documentationUrl,
    iconUrl,
    supportedInterfaces: [
      {
        url: baseUrl + settings.rpcPath,
        protocolBinding: 'JSONRPC',
        protocolVersion: PROTOCOL_VERSION,
      },
    ],
    capabilities: {
      streaming: true,
      pushNotifications: settings.push,
      extensions: [...builtInExtensions(settings), ...(agent.extensions ?? [])],
    },
    ...security,
    defaultInputModes: agent.inputModes ?? ['text/plain', 'application/json'],
    defaultOutputModes: agent.outputModes ?? ['text/plain', 'application/json'],
    // The protocol requires at least one skill, and at least one tag on each.
    skills: skills.map((skill) => ({ ...skill, tags: skill.tags ?? [skill.id] })),
  };
}

/**
 * Without a public URL the card names this machine. It does so in the caller's own spelling,
 * since clients insist on the origin that they dialled, but it never repeats a foreign `Host`.
 */
function baseUrlOf(ctx: Context, publicUrl: string | undefined): string {
  if (publicUrl) return new URL(publicUrl).href.replace(/\/+$/, '');
  const { localAddress = '', localPort = 0 } = ctx.socket;
  const origin = isLoopback(ctx.hostname)
    ? `${ctx.protocol}://${ctx.host}`
    : originOf(ctx.protocol, localAddress, localPort);
  const [fullPath = ''] = ctx.originalUrl.split('?');
  const mountPath = fullPath.startsWith('/') ? fullPath.slice(0, -ctx.path.length) : '';
  return origin + mountPath;
}

export function serveCard(
  agent: CardFields,
  authenticator: Authenticator,
  settings: Settings,
): Middleware {
  const startedAt = new Date();
  return (ctx) => {
    const card = cardOf(agent, authenticator, settings, baseUrlOf(ctx, settings.publicUrl));
    const json = JSON.stringify(card);
    ctx.set('Cache-Control', `${settings.publicCard ? 'public' : 'private'}, max-age=300`);
    ctx.etag = hash('sha256', json, 'base64url');
    ctx.lastModified = startedAt;
    ctx.type = 'application/json';
    ctx.body = json;
    if (ctx.fresh) ctx.status = 304;
  };
}
