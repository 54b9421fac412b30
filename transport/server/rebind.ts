import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Agent } from '../../runtime/agent.js';
import { Runtime } from '../../runtime/runtime.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { abandonOf } from '../../runtime/turn/agent-values.js';
import type { Binding } from '../../storage/binding.js';
import type { Home } from '../../storage/home.js';
import { changeOf } from './binding-change.js';
import { homeOf } from './homes.js';
import { stderrLogger } from './log.js';
import { type Servable, standInFor } from './servable.js';
import { bindingOf, systemServices } from './service.js';
import { type ServeOptions, settingsOf } from './settings.js';

export interface RebindOptions extends Pick<ServeOptions, 'binding' | 'allowGroupAccess'> {
  stateDir: string;
  /**
   * Whether the changed agent can answer for tasks that are paused, kept in a queue or in the middle
   * of a resumable turn. Required if there are any.
   */
  paused?: 'keep' | 'fail';
  /** Empties every session. Required if there are any and the binding's `adapter` changed. */
  dropSessions?: boolean;
}

/** With `databaseUrl` in place of `stateDir`. */
type AnyRebindOptions = Partial<RebindOptions> &
  Pick<ServeOptions, 'databaseUrl' | 'databaseSchema'>;

export interface Rebound {
  /** A phrase for each fact that changed. */
  changes: string[];
  pausedTasks: number;
  droppedSessions: number;
  /** Any failed tasks whose `abandon` threw or hung, or whose memo was unreadable. The log says why. */
  unreleased?: string[];
}

/** Finds what rebinding would do, and refuses if that takes a decision which was not given. */
async function planOf(
  home: Home,
  old: Binding,
  binding: Binding,
  options: AnyRebindOptions,
): Promise<Rebound> {
  const { stateDir = home.name, paused, dropSessions } = options;
  const { changes, pausedTasks, tasks, sessions, mustDropSessions } = await changeOf(
    home,
    old,
    binding,
  );
  const questions: string[] = [];
  if (changes.length > 0 && pausedTasks > 0 && !paused) {
    questions.push(
      `it has ${tasks}: add --keep-paused if the changed agent can carry ` +
        'them on, or --fail-paused (in a program, paused: "keep" or "fail")',
    );
  }
  if (mustDropSessions && !dropSessions) {
    questions.push(
      `the adapter changed, and the new one cannot read the ${sessions} stored session(s): ` +
        'add --drop-sessions (in a program, dropSessions: true)',
    );
  }
  if (questions.length > 0) {
    throw new A2AConfigError(`${stateDir} was not rebound, because ${questions.join('; and ')}`);
  }
  return { changes, pausedTasks, droppedSessions: dropSessions ? sessions : 0 };
}

/**
 * Binds the state directory or the database of a stopped server to an agent that has changed. It
 * changes nothing unless it has been told all that it needs. Finished tasks are always kept.
 */
export async function rebind(servable: Servable, options: AnyRebindOptions): Promise<Rebound> {
  const { stateDir, allowGroupAccess, databaseUrl, databaseSchema, paused, dropSessions } = options;
  const limits = settingsOf({ stateDir, allowGroupAccess, databaseUrl, databaseSchema });
  const secrets = new Secrets();
  const agent = await standInFor(servable);
  const binding = bindingOf(agent, options.binding);
  const log = await stderrLogger('error');
  const home = await homeOf(limits, secrets);
  if (!home) throw new A2AConfigError('rebind needs a state directory or a database URL');
  let runtime: Runtime | undefined;
  try {
    const old = home.binding;
    if (!old) {
      const problem = stateDir
        ? `${stateDir} is not a state directory`
        : `${home.name} is not in use`;
      throw new A2AConfigError(`${problem}; there is nothing to rebind`);
    }
    const plan = await planOf(home, old, binding, options);
    const store = await home.open(old);
    if (store.replicas.others() > 0) {
      throw new A2AConfigError(
        `${home.name} is in use by ${store.replicas.others()} replica(s), counting any that was ` +
          'killed in the last 10 s. Stop them first, or start the changed agent beside them with ' +
          '--on-change adopt',
      );
    }
    // No turn runs here, and an agent that the caller made is the caller's to close.
    const idle: Agent = {
      description: agent.description,
      run: () => {},
      abandon: abandonOf(agent),
      close: () => agent !== servable && agent.close?.(),
    };
    const services = { agent: idle, store, log, limits, secrets };
    runtime = new Runtime({ ...services, ...systemServices(home), severalPrincipals: false });
    const reason = 'The agent was changed while this task was paused or waiting.';
    const unreleased = paused === 'fail' ? await runtime.failUnfinished(reason) : [];
    if (dropSessions) await store.sessions.clear();
    await home.bind(binding); // last, so that a crash before it leaves the home refused
    return unreleased.length > 0 ? { ...plan, unreleased } : plan;
  } finally {
    await runtime?.close(0);
    await home.release();
  }
}
