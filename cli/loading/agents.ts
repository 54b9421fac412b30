/** From the files and the entries on a command line to the agents that they choose. */
import { parse, resolve } from 'node:path';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import { about, checkNames } from '../../transport/server/set-members.js';
import { type AgentFile, loadAgent, type LoadedAgent, openAgentFile } from './agent-file.js';
import { isSet, namedFileOf } from './named-files.js';

interface Choice {
  /** Its name in a set. */
  name?: string;
  /** These two are as they were typed. */
  file: string;
  entry?: string;
}

export interface ChosenAgent extends Choice {
  loaded: LoadedAgent;
}

/** No name depends on what else is served, or an agent would lose its state when another goes. */
function choicesIn({ name, file }: Choice, entries: string[]): Choice[] {
  if (name !== undefined && entries.length > 1) {
    throw new A2AConfigError(
      `${name}=${file} names one agent, but --entry chooses ${entries.join(' and ')} from it; ` +
        `leave out ${name}=, and each is named after its entry`,
    );
  }
  const ofFile = name ?? parse(file).name;
  if (entries.length === 0) return [{ name: ofFile, file }];
  return entries.map((entry) => ({
    name: entry === 'default' ? ofFile : (name ?? entry),
    file,
    entry,
  }));
}

/** Among several files, an entry is for those that export it. */
export async function loadAgents(
  words: string[],
  { entry: entries = [], model }: { entry?: string[]; model?: string },
  secrets: Secrets,
): Promise<ChosenAgent[]> {
  const folder = process.cwd();
  const hasNames = isSet(words, entries);
  const choices: (Choice & { source: AgentFile })[] = [];
  for (const named of words.map(namedFileOf)) {
    // An earlier file may have changed the working directory.
    const path = process.cwd() === folder ? named.file : resolve(folder, named.file);
    const source = await openAgentFile(path, model);
    const own = entries.filter((entry) => words.length === 1 || source.exports(entry));
    const chosen = hasNames ? choicesIn(named, own) : [{ ...named, entry: own[0] }];
    choices.push(...chosen.map((choice) => ({ ...choice, source })));
  }
  const unused = entries.find((entry) => !choices.some((choice) => choice.entry === entry));
  if (unused !== undefined) {
    throw new A2AConfigError(`none of ${words.join(', ')} exports an agent named ${unused}`);
  }
  checkNames(
    choices.flatMap(({ name }) => name ?? []),
    'write NAME=FILE to give it another',
  );
  const agents: ChosenAgent[] = [];
  for (const { source, ...choice } of choices) {
    const loaded = await about(choice, () => loadAgent(source, { ...choice, model, secrets }));
    agents.push({ ...choice, loaded });
  }
  return agents;
}
