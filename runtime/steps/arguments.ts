/** What an agent gives the four calls is outside input too. Each check throws what to tell it. */
import { inspect } from 'node:util';
import { isObject } from '../json.js';
import { optionalRole } from '../operations/roles.js';
import { checkKeys } from '../option-kinds.js';
import type { StepOptions } from './contract.js';

export const MAX_NAME_LENGTH = 200;

/** Longer is a mistake, such as a point in time given as a duration. */
export const LONGEST_WAIT_MS = 10 * 365 * 86_400_000;

const shown = (value: unknown): string => inspect(value, { depth: 0, maxStringLength: 80 });

export function checkName(name: unknown): void {
  if (typeof name === 'string' && name.trim() !== '' && name.length <= MAX_NAME_LENGTH) return;
  throw new TypeError(`its name must be text of 1 to ${MAX_NAME_LENGTH} characters`);
}

function durationOf(what: string, ms: unknown): number {
  if (typeof ms === 'number' && ms >= 0 && ms <= LONGEST_WAIT_MS) return Math.ceil(ms);
  throw new RangeError(`${what} must be milliseconds, from 0 to ten years, not ${shown(ms)}`);
}

/** When a sleep ends. A date that has passed is no mistake. */
export function wakeTimeOf(time: unknown, now: number): number {
  if (!(time instanceof Date)) return now + durationOf('its time', time);
  if (time.getTime() <= now + LONGEST_WAIT_MS) return Math.max(time.getTime(), now);
  throw new RangeError(`its date must be within ten years, not ${shown(time)}`);
}

function optionsOf(options: unknown, known: string[]): Record<string, unknown> {
  if (options === undefined) return {};
  if (!isObject(options))
    throw new TypeError(`its options must be an object, not ${shown(options)}`);
  checkKeys('option', options, known);
  return options;
}

/** When a wait runs out, if it does. */
export function deadlineOf(options: unknown, now: number): number | undefined {
  const { timeoutMs } = optionsOf(options, ['timeoutMs']);
  return timeoutMs === undefined ? undefined : now + durationOf('timeoutMs', timeoutMs);
}

/** When an ask runs out, and whom it is for. */
export function askTermsOf(options: unknown, now: number): { until?: number; role?: string } {
  const { role, ...ofWait } = optionsOf(options, ['timeoutMs', 'role']);
  return { until: deadlineOf(ofWait, now), role: optionalRole('role', role) };
}

export function checkStep(fn: unknown, options: StepOptions | undefined): void {
  if (typeof fn !== 'function') throw new TypeError(`it needs a function, not ${typeof fn}`);
  const known = ['idempotent', 'retries', 'retryDelayMs', 'retryIf', 'timeoutMs'];
  const { idempotent, retries = 0, retryDelayMs, retryIf, timeoutMs } = optionsOf(options, known);
  if (idempotent !== undefined && typeof idempotent !== 'boolean') {
    throw new TypeError(`idempotent must be true or false, not ${shown(idempotent)}`);
  }
  if (retries !== Infinity && !(Number.isInteger(retries) && Number(retries) >= 0)) {
    throw new RangeError(`retries must be a whole number, not ${shown(retries)}`);
  }
  if (retryIf !== undefined && typeof retryIf !== 'function') {
    throw new TypeError('retryIf must be a function');
  }
  if (retryDelayMs !== undefined) durationOf('retryDelayMs', retryDelayMs);
  if (timeoutMs !== undefined) durationOf('timeoutMs', timeoutMs);
}
