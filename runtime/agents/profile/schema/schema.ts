/** What a profile may say. */
import { z } from 'zod';
import type { ProfileOptions } from '../profile.js';
import { isObject } from '../../../json.js';
import { isRole, roleName } from '../../../operations/roles.js';
import { baseUrl, duration } from '../../../option-kinds.js';
import { chosen, fields, parse, type Spelling } from './fields.js';

/** Where code and files differ. */
export interface Dialect {
  spell: Spelling;
  tools: z.ZodType;
  subagents: z.ZodType;
}

const text = z.string().min(1, 'must not be empty');
const texts = z.array(z.string());
const textByName = z.record(z.string(), z.string());
const variable = z
  .string()
  .regex(/^[A-Za-z_]\w{0,47}$/, 'must be the name of an environment variable, not its value');
const env = z.union([z.array(variable), textByName], 'must list names, or give names values');
const whole = (min: number): z.ZodType => z.int().min(min, `must be ${min} or more`);
const seconds = z.custom(
  (value) => Number(duration.fromText(String(value))) >= 0,
  `must be seconds, or ${duration.expectsAsText}`,
);
const model = z.custom(
  (value) => typeof value === 'string' || (isObject(value) && 'doStream' in value),
  'must be a name such as openai:gpt-5, or a language model of the AI SDK',
);
const role = z.custom(isRole, `must be ${roleName.expects}`);
const program = { args: texts, cwd: text, env };

function mcpServer(spell: Spelling): z.ZodType {
  const url = z.url({ protocol: /^https?$/, error: 'must be an http or https URL' });
  const idempotent = z.union(
    [texts, z.boolean()],
    "must list tools, or be true to trust the server's hints",
  );
  const overStdio = fields(
    spell,
    { command: text },
    { ...program, tools: texts, idempotent, requireRole: role, url },
  );
  const overHttp = fields(
    spell,
    { url },
    { headers: textByName, tokenEnv: variable, tools: texts, idempotent, requireRole: role },
    (key) => (key === 'command' || key in program) && 'cannot be set beside url',
  );
  return chosen((given) => (isObject(given) && 'url' in given ? overHttp : overStdio));
}

function remoteAgent(spell: Spelling): z.ZodType {
  const sources = ['token', 'password', 'apiKey', 'secret', 'credential'].flatMap((noun) => [
    [`${noun}Env`, variable],
    [`${noun}File`, text],
  ]);
  const auth = fields(
    spell,
    { scheme: text },
    { username: text, header: text, provider: z.function(), ...Object.fromEntries(sources) },
  );
  const times = ['requestTimeout', 'taskTimeout', 'pollInterval'].flatMap((name) => [
    [name, seconds],
    [`${name}Ms`, z.number()],
  ]);
  const files = { caFile: text, clientCertFile: text, clientKeyFile: text, cardKeyFile: text };
  const switches = { resend: z.boolean(), streaming: z.boolean() };
  return fields(
    spell,
    { endpoint: text },
    {
      auth,
      cardUrl: text,
      interfaceUrl: text,
      ...switches,
      ...files,
      ...Object.fromEntries(times),
    },
  );
}

export function profileSchema({ spell, tools, subagents }: Dialect): z.ZodType {
  const description = text;
  const skill = fields(
    spell,
    { id: text, name: text, description },
    { tags: texts, examples: texts, inputModes: texts, outputModes: texts },
  );
  const byRole = fields(
    spell,
    { tool: text, role },
    {},
    (key) =>
      !['tool', 'role'].includes(key) && 'is an unknown key; write { tool: NAME, role: ROLE }',
  );
  const local = {
    name: text,
    version: text,
    skills: z.array(skill),
    history: z.boolean(),
    requireRole: role,
    subagents,
  };
  const ofModel = {
    ...local,
    model,
    baseUrl: z.custom((value) => baseUrl.accepts(value), `must be ${baseUrl.expects}`),
    apiKeyEnv: variable,
    requestTimeout: seconds,
    instructions: z.string(),
    resumable: z.boolean(),
    tools,
    mcp: z.record(z.string(), mcpServer(spell)),
    approve: z.array(chosen((given) => (isObject(given) ? byRole : z.string()))),
    ask: z.boolean(),
    maxSteps: whole(1),
    maxRetries: whole(0),
    maxHistoryTokens: whole(1),
    summarizeHistory: z.boolean(),
    maxOutputTokens: whole(1),
    temperature: z.number(),
    providerOptions: z.record(z.string(), z.record(z.string(), z.unknown())),
  };
  const acp = fields(
    spell,
    { command: text },
    { ...program, permissions: z.unknown(), authMethod: text },
  );
  const a2a = remoteAgent(spell);
  const refuse = (why: string) => (key: string) =>
    [...Object.keys(ofModel), 'acp'].map(spell).includes(key) && `cannot be set on ${why}`;

  const remote = fields(
    spell,
    { description, a2a },
    { name: text, requireRole: role },
    refuse('an a2a profile: a remote agent gets only the task, and has its own settings'),
  );
  const coding = fields(
    spell,
    { description, acp },
    local,
    refuse('an acp profile: a coding agent has its own model and tools'),
  );
  // With the other kinds' keys, so that a slip in one of those is recognised.
  const ofAnyModel = fields(spell, { description }, { ...ofModel, acp, a2a });
  return chosen((given) => {
    if (!isObject(given)) return ofAnyModel;
    return 'a2a' in given ? remote : 'acp' in given ? coding : ofAnyModel;
  });
}

const asItIs: Spelling = (key) => key;
const anObject = z.custom(isObject, 'must be an object');

const inCode = profileSchema({
  spell: asItIs,
  tools: z.record(z.string(), anObject),
  subagents: z.union(
    [z.array(anObject), z.record(z.string(), anObject)],
    'must be profiles or agents, in a list or by name',
  ),
});

export function checkProfile({ kind: _kind, ...given }: { kind?: string }): ProfileOptions {
  return parse(inCode, given, asItIs);
}
