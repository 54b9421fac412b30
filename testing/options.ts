import { inspect } from 'node:util';
import { A2AConfigError } from '../machines/protocol/errors.js';
import type { Agent } from '../runtime/agent.js';
import { isProfile, type Profile, type SdkModel } from '../runtime/agents/profile/profile.js';
import { checkKeys, duration, type Values } from '../runtime/option-kinds.js';
import type { Logger } from '../runtime/services/services.js';
import { LIMIT_OPTIONS, SERVICE_OPTIONS } from '../transport/server/options.js';
import { SESSION_ARTIFACT_OPTIONS } from '../transport/server/options.js';
import type { Servable } from '../transport/server/servable.js';
import { type Settings, settingsOf } from '../transport/server/settings.js';
import { ORIGIN } from './life.js';

const { keepQueued, turnTimeoutMs, pauseTimeoutMs } = SERVICE_OPTIONS;

/** The options of `serve` that an agent can notice. */
const SERVER_OPTIONS = {
  ...LIMIT_OPTIONS,
  ...SESSION_ARTIFACT_OPTIONS,
  keepQueued,
  turnTimeoutMs,
  pauseTimeoutMs,
};

const PATIENCE_MS = 2000;

/** With the limits and timeouts of `serve`, such as `maxSteps` and `pauseTimeoutMs`. */
export interface TestOptions extends Partial<Values<typeof SERVER_OPTIONS>> {
  /** Takes the place of the model in a profile and in each of its local subagents. */
  model?: SdkModel;
  /** Where the clock starts. By default, at the real time. */
  now?: Date | number;
  /** How long, in real time, a running step or turn is waited for. By default 2,000. */
  patienceMs?: number;
  /** Gets the server's log, with the stack of whatever the agent throws. By default nobody does. */
  logger?: Logger;
}

export interface TestSettings extends Pick<TestOptions, 'model'> {
  now: number;
  patienceMs: number;
  log: Logger;
  settings: Settings;
}

/** Milliseconds, or text as a flag takes it. */
export function millisecondsOf(what: string, given: number | string): number {
  const ms = typeof given === 'string' ? duration.fromText(given) : given;
  if (duration.accepts(ms) && ms < Infinity) return ms;
  throw new A2AConfigError(
    `${what} must be ${duration.expects}, or ${duration.expectsAsText}, not ${inspect(given)}`,
  );
}

/** `others` are the names of further options, which the caller has taken out. */
export function testSettingsOf(options: TestOptions, others: string[] = []): TestSettings {
  const own = ['model', 'now', 'patienceMs', 'logger'];
  checkKeys('option', options, [...Object.keys(SERVER_OPTIONS), ...own, ...others]);
  const { model, now = Date.now(), patienceMs = PATIENCE_MS, logger, ...limits } = options;
  const time = new Date(now).getTime();
  if (Number.isNaN(time)) throw new A2AConfigError(`now must be a date, not ${inspect(now)}`);
  return {
    model,
    now: time,
    patienceMs: millisecondsOf('patienceMs', patienceMs),
    log: logger ?? { info() {}, warn() {}, error() {} },
    settings: settingsOf({ ...limits, publicUrl: ORIGIN, heartbeatMs: 0, metrics: false }),
  };
}

/** A profile that has several parents stays one, and a cycle stays there to be refused. */
export function withModel(servable: Servable, model: SdkModel | undefined): Servable {
  if (!model) return servable;
  if (!isProfile(servable)) {
    throw new A2AConfigError('the option model is for a profile, and this agent has its own run');
  }
  const copies = new Map<Profile, Profile>();
  function copyOf(given: Profile | Agent): Profile | Agent {
    if (!isProfile(given) || 'a2a' in given) return given;
    const known = copies.get(given);
    if (known) return known;
    const unset = { baseUrl: undefined, apiKeyEnv: undefined, requestTimeout: undefined };
    const copy = 'acp' in given ? { ...given } : { ...given, ...unset, model };
    copies.set(given, copy);
    const { subagents } = given;
    if (Array.isArray(subagents)) copy.subagents = subagents.map(copyOf);
    else if (subagents) {
      const entries = Object.entries(subagents).map(([name, child]) => [name, copyOf(child)]);
      copy.subagents = Object.fromEntries(entries) as typeof subagents;
    }
    return copy;
  }
  return copyOf(servable);
}
