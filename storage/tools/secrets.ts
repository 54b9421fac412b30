/**
 * An export may be shown to others, so unless it is asked to it gives nobody a way in. A callback
 * needs no token to move: a store knows its URL by the token's hash. The rest cannot be made up for.
 */
import { createHmac, randomBytes } from 'node:crypto';
import { CALLBACK_TOKEN_PREFIX, withoutCallbackTokens } from '../../machines/callback-token.js';
import { isTerminal } from '../../machines/protocol/a2a.js';
import { type StepEntry, StepLog, type StepOutcome } from '../../machines/step-log.js';
import { callbackName } from '../names.js';
import { isOwed } from '../records.js';
import type { Entry, LogEntry } from './entries.js';

/** What stands for a token is as long as the token, so the task keeps its size. */
const MASK_PREFIX = 'tch#';

/** How the operators' copy of a tool's result shows that it is not all of it. */
const CENSORED = /\[redacted\]|…"$/;

/** With each of the task's own tokens replaced, wherever the agent has put it. */
function swapTokens(stepLog: StepEntry[], swap: (token: string) => string): StepEntry[] {
  const tokens = new Set(stepLog.flatMap((entry) => (entry.type === 'began' && entry.token) || []));
  if (tokens.size === 0) return stepLog;
  const json = JSON.stringify(stepLog).replace(/tc(?:b_|h#)[\w-]{43}/g, (found) =>
    tokens.has(found) ? swap(found) : found,
  );
  return JSON.parse(json) as StepEntry[];
}

/**
 * A tool's step records its result as it was, and only its call has been cleared of the server's
 * secrets. Without its result the step is in doubt, so that it does not simply run again.
 */
function withoutToolSecrets(stepLog: StepEntry[], mayReplay: boolean): StepEntry[] {
  const { steps, toolCalls } = new StepLog(stepLog);
  const outcome: StepOutcome = mayReplay
    ? { type: 'doubt', cutOffBy: 'restart' }
    : { type: 'value' };
  return stepLog.map((entry) => {
    if (entry.type !== 'ended' || entry.outcome.type !== 'value') return entry;
    const step = steps.get(entry.step);
    const call = step?.kind === 'step' ? toolCalls.get(step.name) : undefined;
    if (!call || entry.outcome.value === undefined) return entry;
    const isShown = call.output !== undefined && !CENSORED.test(JSON.stringify(call.output));
    return isShown ? entry : { ...entry, outcome, changes: undefined };
  });
}

/** Those of other tasks, or of other servers, that a step came by. */
function withoutStrayTokens(entry: StepEntry): StepEntry {
  const json = JSON.stringify(entry);
  const clean = withoutCallbackTokens(json);
  return clean === json ? entry : (JSON.parse(clean) as StepEntry);
}

export function withoutSecrets(log: LogEntry): LogEntry {
  const { record, webhooks } = log;
  const isUnfinished = !isTerminal(record.state);
  const mayReplay = isUnfinished || record.state === 'TASK_STATE_FAILED';
  const masked = swapTokens(log.stepLog, (token) => MASK_PREFIX + callbackName(token));
  const stepLog = withoutToolSecrets(masked, mayReplay).map(withoutStrayTokens);
  const stepResults = stepLog.filter((entry, index) => entry !== masked[index]).length;
  if (webhooks.length + stepResults === 0) return { ...log, stepLog };
  const isNeeded =
    (stepResults > 0 && mayReplay) ||
    webhooks.some((webhook) => isUnfinished || isOwed(webhook, record));
  const withheld = { webhooks: webhooks.length, stepResults, isNeeded };
  return { ...log, stepLog, webhooks: [], withheld };
}

/**
 * A replay must still be able to give out a callback's URL. So each gets a new token, and answers
 * to both.
 */
export function newTokens(): (entry: Entry) => Entry[] {
  const key = randomBytes(32);
  const tokenFor = (hash: string): string =>
    CALLBACK_TOKEN_PREFIX + createHmac('sha256', key).update(hash).digest('base64url');
  return (entry) => {
    if (entry.type === 'callback') {
      return [entry, { ...entry, hash: callbackName(tokenFor(entry.hash)) }];
    }
    if (entry.type !== 'log') return [entry];
    const stepLog = swapTokens(entry.stepLog, (mask) => tokenFor(mask.slice(MASK_PREFIX.length)));
    return [{ ...entry, stepLog }];
  };
}
