/** Which agents a server has, what they may be called, and where each keeps its state. */
import { join } from 'node:path';
import { A2AConfigError, quote } from '../../machines/protocol/errors.js';
import { isProfile } from '../../runtime/agents/profile/profile.js';
import { isObject } from '../../runtime/json.js';
import { looksLikeAgent } from '../../runtime/turn/agent-values.js';
import { memberSchema } from '../../storage/home.js';
import type { Whereabouts } from './homes.js';
import type { Servable } from './servable.js';
import type { Settings } from './settings.js';
import { STORAGE_OPTIONS } from './storage-options.js';

/** Several agents, each under its name. */
export type ServableSet = Readonly<Record<string, Servable>>;

export interface Member {
  /** An agent that is served alone has none. */
  name?: string;
  servable: Servable;
  /** In place of the server's. */
  binding?: Settings['binding'];
  /** The advice to give if the binding differs. */
  rebindCommand?: string;
}

/** It is a segment of a URL, a directory and a part of a schema's name. */
const NAME = /^[a-z\d][\w-]{0,39}$/i;

const SHARED_ROUTES = ['healthz', 'metrics'];

export function isServable(value: unknown): value is Servable {
  return looksLikeAgent(value) || isProfile(value);
}

function isSet(given: Servable | ServableSet): given is ServableSet {
  return !isServable(given) && isObject(given) && Object.values(given).some(isServable);
}

/** `how` is the way to give an agent another name. */
export function checkNames(names: string[], how: string): void {
  const refuse = (problem: string): never => {
    throw new A2AConfigError(`${problem}; ${how}`);
  };
  const taken = new Map<string, string>();
  for (const name of names) {
    if (!NAME.test(name)) {
      refuse(
        `${quote(name)} cannot name an agent: a name is up to 40 of A-Z, a-z, 0-9, _ and -, ` +
          'and begins with a letter or a digit',
      );
    }
    if (SHARED_ROUTES.includes(name.toLowerCase())) {
      refuse(`${name} cannot name an agent, since /${name} is the server's own`);
    }
    // Whatever the store is today, so that the state can move to any other.
    const schema = memberSchema('', name);
    const other = taken.get(schema);
    if (other === name) refuse(`two agents are named ${name}`);
    if (other) refuse(`the names ${other} and ${name} differ only in case, or in - and _`);
    taken.set(schema, name);
  }
}

/** Says which agent of a set a mistake is about. */
export async function about<T>({ name }: Pick<Member, 'name'>, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (name === undefined || !(error instanceof A2AConfigError)) throw error;
    throw new A2AConfigError(`agent ${name}: ${error.message}`, { cause: error.cause ?? error });
  }
}

export function membersOf(given: Servable | ServableSet): Member[] {
  if (!isSet(given)) return [{ servable: given }];
  checkNames(Object.keys(given), 'give it another key');
  return Object.entries(given).map(([name, servable]) => ({ name, servable }));
}

/** The server's settings, with the agent's own directory or schema in place of the set's. */
export function settingsFor<Given extends Whereabouts>(
  name: string | undefined,
  given: Given,
): Given {
  if (name === undefined) return given;
  if (given.stateDir !== undefined) return { ...given, stateDir: join(given.stateDir, name) };
  if (given.databaseUrl === undefined) return given;
  const databaseSchema = memberSchema(given.databaseSchema, name);
  const { kind } = STORAGE_OPTIONS.databaseSchema;
  if (kind.accepts(databaseSchema)) return { ...given, databaseSchema };
  throw new A2AConfigError(
    `the schema ${String(databaseSchema)} must be ${kind.expects}; shorten ${name} or --database-schema`,
  );
}
