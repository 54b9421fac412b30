import type { Middleware } from 'koa';
import type { Task } from '../../machines/protocol/a2a.js';
import { A2AConfigError, propertyOf } from '../../machines/protocol/errors.js';
import type { Content } from '../../runtime/agent.js';
import { LISTENER_OPTIONS } from './options.js';
import type { Servable } from './servable.js';
import { Service } from './service.js';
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
   * Stops admitting, lets turns finish for `graceMs` (by default `shutdownGraceMs`), marks the
   * rest interrupted, closes the agent and frees the state directory. Call it again with a
   * shorter grace to hurry it.
   */
  readonly close: (options?: { graceMs?: number }) => Promise<void>;
}

export interface App extends Served {
  readonly middleware: Middleware;
}

/**
 * Serves an agent inside your own Koa app. Resolves once stored tasks are recovered.
 *
 * @example
 * const app = await createApp(agent, { stateDir, publicUrl, auth });
 * new Koa().use(app.middleware).listen(8000);
 */
export async function createApp(agent: Servable, options: AppOptions = {}): Promise<App> {
  const listening = Object.keys(LISTENER_OPTIONS).find(
    (name) => propertyOf(options, name) !== undefined,
  );
  if (listening) {
    throw new A2AConfigError(
      `${listening} is an option of serve; with createApp, your app listens`,
    );
  }
  const service = await Service.prepare(agent, settingsOf(options));
  await service.start();
  return {
    middleware: service.middleware,
    resume: (taskId, message) => service.resume(taskId, message),
    signal: (taskId, name, value) => service.signal(taskId, name, value),
    close: (how) => service.close(how?.graceMs),
  };
}
