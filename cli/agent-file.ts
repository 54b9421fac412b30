import { statSync } from 'node:fs';
import { parse, resolve } from 'node:path';
import { createJiti } from 'jiti';
import * as troupe from '../index.js';
import { A2AConfigError, messageOf } from '../machines/errors.js';
import { cardFieldsOf, looksLikeAgent } from '../runtime/agent-values.js';
import type { Agent } from '../runtime/agent.js';
import { isObject } from '../runtime/json.js';
import { Secrets } from '../runtime/secrets.js';

export interface LoadedAgent {
  agent: Agent;
  file: string;
  /** The name of the export. */
  entry: string;
  model?: string;
}

async function importFile(file: string): Promise<Record<string, unknown>> {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) {
    throw new A2AConfigError(`there is no agent file ${file}`);
  }
  const path = resolve(file);
  // The file gets this very copy of the package, so it needs no install of its own.
  const virtualModules = { 'a2a-troupe': troupe };
  try {
    const module = await createJiti(path, { virtualModules, tsconfigPaths: true }).import(path);
    return isObject(module) ? module : {};
  } catch (error) {
    const cause = new Secrets().redact(messageOf(error)).replace(/\s*\n\s*/g, ' ');
    throw new A2AConfigError(`${file} cannot be loaded: ${cause}`, { cause: error });
  }
}

function agentsIn(module: Record<string, unknown>): Map<string, Agent> {
  // What a CommonJS file exports arrives as its default export.
  const inner = isObject(module.default) && !looksLikeAgent(module.default) ? module.default : {};
  const exported = Object.entries({ ...inner, ...module, default: module.default });
  return new Map(
    exported.flatMap(([name, value]) => (looksLikeAgent(value) ? [[name, value]] : [])),
  );
}

function pick(file: string, agents: Map<string, Agent>, entry?: string): [string, Agent] {
  const names = [...agents.keys()];
  const chosen = entry ?? (names.length === 1 ? names[0] : 'default');
  const agent = chosen === undefined ? undefined : agents.get(chosen);
  if (chosen !== undefined && agent) return [chosen, agent];
  if (names.length === 0) {
    throw new A2AConfigError(
      `${file} exports no agent${entry ? ` named ${entry}` : ''}; ` +
        'an agent is an exported object with a description and a run function',
    );
  }
  const problem = entry ? `has no agent named ${entry}` : 'exports several agents';
  throw new A2AConfigError(`${file} ${problem}; give --entry one of: ${names.join(', ')}`);
}

/** Runs an agent file, in TypeScript or JavaScript, and picks the export to serve. */
export async function loadAgent(
  file: string,
  { entry: wanted, model }: { entry?: string; model?: string },
): Promise<LoadedAgent> {
  if (model !== undefined) process.env.TROUPE_MODEL = model;
  const [entry, exported] = pick(file, agentsIn(await importFile(file)), wanted);
  const agent: Agent = {
    name: entry === 'default' ? parse(file).name : entry,
    ...cardFieldsOf(exported),
    adapter: exported.adapter,
    run: (turn) => exported.run(turn),
    close: () => exported.close?.(),
  };
  return { agent, file, entry, model };
}
