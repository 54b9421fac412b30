import type { Middleware } from 'koa';
import type { Task } from '../../machines/protocol/a2a.js';
import { A2AConfigError, propertyOf } from '../../machines/protocol/errors.js';
import type { Content } from '../../runtime/agent.js';
import type { ErasureTarget } from '../../runtime/operations/erasure-plan.js';
import type { Erased } from '../../storage/records.js';
import { type Handler, handlerOf } from './handler.js';
import { LISTENER_OPTIONS } from './options.js';
import type { Servable } from './servable.js';
import { ServiceSet } from './service-set.js';
import { membersOf, type ServableSet } from './set-members.js';
import { type AppOptions, settingsOf } from './settings.js';

/** What the host program can do with an agent that is being served. */
export interface Served {
  /**
   * Starts the next turn of an `auth_required` task, once its credential has arrived out of band,
   * and resolves with the task when that is stored. The agent reads `message` in `turn.text` and
   * `turn.message`; it is never stored and never shown to the caller.
   */
  readonly resume: (taskId: string, message?: Content) => Promise<Task>;

  /**
   * Gives a JSON value to a resumable task's callback of this name, as a POST to its URL would, even
   * if the task has yet to make it. Resolves once that is stored.
   */
  readonly signal: (taskId: string, name: string, value?: unknown) => Promise<void>;

  /**
   * Removes a task, a context or all that a principal has stored, with every agent that is served,
   * and says how much that was. Unfinished tasks are canceled first. It can be repeated.
   */
  readonly erase: (target: ErasureTarget) => Promise<Erased>;

  /**
   * Stops admitting, lets turns finish for `graceMs` (by default `shutdownGraceMs`), marks the
   * rest interrupted, closes the agent and frees the state directory. Call it again with a
   * shorter grace to hurry it.
   */
  readonly close: (options?: { graceMs?: number }) => Promise<void>;
}

export function servedBy(set: ServiceSet): Served {
  return {
    resume: (taskId, message) => set.resume(taskId, message),
    signal: (taskId, name, value) => set.signal(taskId, name, value),
    erase: (target) => set.erase(target),
    close: (how) => set.close(how?.graceMs),
  };
}

export interface App extends Served {
  /** For `node:http`, Express, or any server that has Node's request and response. */
  readonly handler: Handler;
  /** For Koa. */
  readonly middleware: Middleware;
}

/**
 * Serves an agent, or several, inside your own server. Resolves once stored tasks are recovered.
 *
 * @example
 * const app = await createApp(agent, { stateDir, publicUrl, auth });
 * express().use(app.handler).listen(8000);
 */
export async function createApp(
  agent: Servable | ServableSet,
  options: AppOptions = {},
): Promise<App> {
  const listening = Object.keys(LISTENER_OPTIONS).find(
    (name) => propertyOf(options, name) !== undefined,
  );
  if (listening) {
    throw new A2AConfigError(
      `${listening} is an option of serve; with createApp, your app listens`,
    );
  }
  const set = await ServiceSet.prepare(membersOf(agent), settingsOf(options));
  await set.start();
  return { middleware: set.routes(), handler: handlerOf(set), ...servedBy(set) };
}
