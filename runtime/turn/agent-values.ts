/** What an agent hands over is outside input too: each value is checked and copied here. */
import type { Part } from '../../machines/protocol/a2a.js';
import { A2AConfigError, messageOf, propertyOf } from '../../machines/protocol/errors.js';
import type { Agent, ArtifactInput } from '../agent.js';
import { copyJson } from '../json.js';
import { boolean, chosenId, parts, string, strings, struct } from '../operations/requests.js';
import { checkRole } from '../operations/roles.js';
import { parserOf, type Shape } from '../operations/shape.js';

const parseParts = parserOf<Part[]>(parts, 'parts');

export function partsOf(content: unknown): Part[] {
  if (typeof content === 'string') return [{ text: content }];
  if (Array.isArray(content)) return parseParts(copyJson(content, 'parts'));
  throw new TypeError(`expected text or a list of parts, not ${typeof content}`);
}

const parseArtifact = parserOf<ArtifactInput>(
  {
    type: 'object',
    required: ['parts'],
    properties: {
      artifactId: chosenId,
      name: string,
      description: string,
      parts,
      metadata: struct,
      extensions: strings,
      append: boolean,
      lastChunk: boolean,
    },
  },
  'artifact',
);

export function artifactInputOf(artifact: unknown): ArtifactInput {
  return parseArtifact(copyJson(artifact, 'artifact'));
}

export type CardFields = Omit<Agent, 'run' | 'close' | 'adapter'>;

const skills: Shape = {
  type: 'array',
  items: {
    type: 'object',
    required: ['id', 'name', 'description'],
    properties: {
      id: string,
      name: string,
      description: string,
      tags: strings,
      examples: strings,
      inputModes: strings,
      outputModes: strings,
    },
  },
};

const parseCardFields = parserOf<CardFields>({
  type: 'object',
  required: ['description'],
  properties: {
    description: string,
    resumable: boolean,
    requireRole: string,
    name: string,
    version: string,
    inputModes: strings,
    outputModes: strings,
    skills,
    provider: {
      type: 'object',
      required: ['organization', 'url'],
      properties: { organization: string, url: string },
    },
    documentationUrl: string,
    iconUrl: string,
    extensions: {
      type: 'array',
      items: {
        type: 'object',
        required: ['uri'],
        properties: { uri: string, description: string, required: boolean, params: struct },
      },
    },
    extendedCard: { type: 'object', properties: { description: string, skills } },
  },
});

export function looksLikeAgent(value: unknown): value is Agent {
  return typeof value === 'object' && typeof propertyOf(value, 'run') === 'function';
}

/** In JavaScript, `abandon: cleansUp && release` leaves `false` where there is none. */
export function abandonOf(agent: Agent): Agent['abandon'] {
  return agent.abandon ? (memo) => agent.abandon?.(memo) : undefined;
}

/** Checks that this is an agent, and returns what it says for its card. */
export function cardFieldsOf(agent: unknown): CardFields {
  if (!looksLikeAgent(agent)) {
    throw new A2AConfigError('an agent is an object with a description and a run function');
  }
  if (agent.requireRole !== undefined) checkRole("the agent's requireRole", agent.requireRole);
  try {
    return parseCardFields(agent);
  } catch (error) {
    throw new A2AConfigError(`the agent's ${messageOf(error)}`);
  }
}
