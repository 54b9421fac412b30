import { parse, resolve as resolvePath } from 'node:path';
import { abandonOf, cardFieldsOf } from '../../runtime/turn/agent-values.js';
import type { Agent } from '../../runtime/agent.js';
import { isProfile } from '../../runtime/agents/profile/profile.js';
import { pickEntry } from '../../runtime/loading/entry.js';
import { checkIsFile, exportsOf, importFile } from '../../runtime/loading/import-file.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { agentOf, type Servable } from '../../transport/server/servable.js';
import { isServable } from '../../transport/server/set-members.js';
import { PROFILE_FILE } from './file-kinds.js';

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

async function openModule(file: string): Promise<AgentFile> {
  const path = resolvePath(file);
  const exported = exportsOf(await importFile(file), isServable);
  return {
    exports: (entry) => exported.has(entry),
    async take(wanted) {
      const [entry, servable] = pickEntry(file, exported, wanted);
      return { file: path, entry, servable };
    },
  };
}

async function openProfiles(file: string): Promise<AgentFile> {
  const path = resolvePath(file);
  const { ProfileFile } = await import('../../runtime/loading/profile-file.js');
  const profiles = new ProfileFile(file);
  return {
    exports: (entry) => profiles.exported.has(entry),
    async take(wanted) {
      const entry = profiles.entryFor(wanted);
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
    abandon: abandonOf(exported),
    close: () => exported.close?.(),
  };
  return { agent, file, entry, model, modules };
}
