import { parse, resolve as resolvePath } from 'node:path';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { cardFieldsOf } from '../../runtime/turn/agent-values.js';
import type { Agent } from '../../runtime/agent.js';
import { isProfile } from '../../runtime/agents/profile/profile.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { agentOf, type Servable } from '../../transport/server/servable.js';
import { isServable } from '../../transport/server/set-members.js';
import { checkIsFile, exportsOf, importFile } from './import-file.js';

export interface LoadedAgent {
  agent: Agent;
  /** Absolute, since its code may change the working directory. */
  file: string;
  /** The name of the export. */
  entry: string;
  model?: string;
  /** The code that a profile file names. Nothing if `file` is code itself. */
  modules?: string[];
}

/** A module that has run, or a profile file that has been checked. */
export interface AgentFile {
  exports(entry: string): boolean;
  /** Without `wanted`, its default export or its only agent. */
  take(
    wanted?: string,
  ): Promise<Pick<LoadedAgent, 'file' | 'entry' | 'modules'> & { servable: Servable }>;
}

const PROFILE_FILE = /\.(ya?ml|jsonc?)$/i;

function pick<T extends object>(
  file: string,
  exported: Map<string, T>,
  entry?: string,
): [string, T] {
  // An a2a profile is refused, with the reason, only if it is asked for or there is nothing else.
  const local = [...exported].flatMap(([name, value]) => ('a2a' in value ? [] : [name]));
  const names = local.length > 0 ? local : [...exported.keys()];
  const chosen = entry ?? (names.length === 1 ? names[0] : 'default');
  const value = chosen === undefined ? undefined : exported.get(chosen);
  if (chosen !== undefined && value) return [chosen, value];
  if (names.length === 0) {
    throw new A2AConfigError(
      `${file} exports no agent${entry ? ` named ${entry}` : ''}; ` +
        'an agent is an exported object with a description and a run function, or a profile',
    );
  }
  const problem = entry ? `has no agent named ${entry}` : 'exports several agents';
  throw new A2AConfigError(`${file} ${problem}; give --entry one of: ${names.join(', ')}`);
}

async function openModule(file: string): Promise<AgentFile> {
  const path = resolvePath(file);
  const exported = exportsOf(await importFile(file), isServable);
  return {
    exports: (entry) => exported.has(entry),
    async take(wanted) {
      const [entry, servable] = pick(file, exported, wanted);
      return { file: path, entry, servable };
    },
  };
}

async function openProfiles(file: string): Promise<AgentFile> {
  const path = resolvePath(file);
  const { ProfileFile } = await import('./profile-file.js');
  const profiles = new ProfileFile(file);
  return {
    exports: (entry) => profiles.exported.has(entry),
    async take(wanted) {
      if (wanted !== undefined && profiles.has(wanted) && !profiles.exported.has(wanted)) {
        throw new A2AConfigError(`${file} does not export ${wanted}; add it to export to serve it`);
      }
      const [entry] = pick(file, profiles.exported, wanted);
      const servable = await profiles.load(entry);
      return { file: path, entry, servable, modules: profiles.modulesOf(entry) };
    },
  };
}

/** Left alone, the AI SDK prints on stdout, and repeats each warning at every call. */
function warnOfModelsOnce(): void {
  const seen = new Set<string>();
  globalThis.AI_SDK_LOG_WARNINGS ??= ({ model, warnings }) => {
    for (const warning of warnings) {
      const text = `${model}: ${JSON.stringify(warning)}`;
      if (!seen.has(text)) process.emitWarning(text);
      seen.add(text);
    }
  };
}

export function openAgentFile(file: string, model: string | undefined): Promise<AgentFile> {
  if (model !== undefined) process.env.TROUPE_MODEL = model;
  warnOfModelsOnce();
  checkIsFile(file, 'agent file');
  return PROFILE_FILE.test(file) ? openProfiles(file) : openModule(file);
}

/** Makes an agent of one export. `name` is for an agent that has none of its own. */
export async function loadAgent(
  source: AgentFile,
  given: { entry?: string; model?: string; name?: string; secrets?: Secrets },
  resolve: (servable: Servable, secrets: Secrets) => Promise<Agent> = agentOf,
): Promise<LoadedAgent> {
  const { model, secrets = new Secrets() } = given;
  const { file, entry, servable, modules } = await source.take(given.entry);
  const name = servable.name ?? given.name ?? (entry === 'default' ? parse(file).name : entry);
  const exported = await resolve(isProfile(servable) ? { ...servable, name } : servable, secrets);
  const agent: Agent = {
    name,
    ...cardFieldsOf(exported),
    adapter: exported.adapter,
    run: (turn) => exported.run(turn),
    abandon: (memo) => exported.abandon?.(memo),
    close: () => exported.close?.(),
  };
  return { agent, file, entry, model, modules };
}
