import { PAUSED_STATES } from '../../machines/protocol/a2a.js';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { Runtime } from '../../runtime/runtime.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { bindingChanges } from '../../storage/binding.js';
import { StateDirectory } from '../../storage/lmdb/state-directory.js';
import { stderrLogger } from './log.js';
import { type Servable, standInFor } from './servable.js';
import { bindingOf, systemServices } from './service.js';
import { type ServeOptions, settingsOf } from './settings.js';

export interface RebindOptions extends Pick<ServeOptions, 'binding'> {
  stateDir: string;
  /** Whether the changed agent can answer for paused tasks. Required if there are any. */
  paused?: 'keep' | 'fail';
  /** Empties every session. Required if there are any and the binding's `adapter` changed. */
  dropSessions?: boolean;
}

export interface Rebound {
  /** A phrase for each fact that changed. */
  changes: string[];
  pausedTasks: number;
  droppedSessions: number;
}

/**
 * Binds a stopped server's state directory to an agent that has changed. It changes nothing
 * unless it has been told all that it needs. Finished tasks are always kept.
 */
export async function rebind(servable: Servable, options: RebindOptions): Promise<Rebound> {
  const { stateDir, paused, dropSessions } = options;
  const agent = await standInFor(servable);
  const binding = bindingOf(agent, options.binding);
  const log = await stderrLogger('error');
  const directory = new StateDirectory(stateDir);
  const old = directory.binding;
  if (!old) {
    directory.release();
    throw new A2AConfigError(`${stateDir} is not a state directory; there is nothing to rebind`);
  }
  const store = await directory.open(old);
  // No turn runs here, and the agent is the caller's to close.
  const idle = { description: agent.description, run: () => {} };
  const services = { agent: idle, store, log, limits: settingsOf({}), secrets: new Secrets() };
  const runtime = new Runtime({ ...services, ...systemServices(), severalPrincipals: false });
  try {
    const changes = bindingChanges(old, binding);
    const pausedTasks = await store.countTasks({ states: PAUSED_STATES });
    const sessions = await store.countSessions();
    const questions: string[] = [];
    if (changes.length > 0 && pausedTasks > 0 && !paused) {
      questions.push(
        `it has ${pausedTasks} paused task(s): add --keep-paused if the changed agent can carry ` +
          'them on, or --fail-paused',
      );
    }
    if (old.adapter !== binding.adapter && sessions > 0 && !dropSessions) {
      questions.push(
        `the adapter changed, and the new one cannot read the ${sessions} stored session(s): ` +
          'add --drop-sessions',
      );
    }
    if (questions.length > 0) {
      throw new A2AConfigError(`${stateDir} was not rebound, because ${questions.join('; and ')}`);
    }

    if (paused === 'fail')
      await runtime.failPausedTasks('The agent was changed while this task was paused.');
    if (dropSessions) await store.clearSessions();
    directory.bind(binding); // last, so that a crash before it leaves the directory refused
    return { changes, pausedTasks, droppedSessions: dropSessions ? sessions : 0 };
  } finally {
    await runtime.close(0);
  }
}
