/** `turn.sleep`, `turn.ask` and `turn.callback`. Their arguments count only the first time. */
import { randomBytes } from 'node:crypto';
import { type Message, textOf } from '../../machines/protocol/a2a.js';
import { addressedTo } from '../../machines/protocol/approvals.js';
import type { Signal, Step, StepNews } from '../../machines/step-log.js';
import { asksForApproval, verdictOf } from '../agents/subagents/approval.js';
import { copyJson } from '../json.js';
import { CALLBACK_TOKEN_PREFIX } from '../../machines/callback-token.js';
import { partsOf } from '../turn/agent-values.js';
import { askTermsOf, deadlineOf, wakeTimeOf } from './arguments.js';
import { Doze } from './backstage.js';
import type { Answer, Callback } from './contract.js';
import type { Pending } from './pending.js';
import { idFrom, type Replay } from './replay.js';

type Began = Extract<StepNews, { type: 'began' }>;

function begin(
  replay: Replay,
  { id: step, name }: Pending,
  terms: Omit<Began, 'type' | 'step' | 'name'>,
): Pick<Step, 'until' | 'question' | 'token' | 'answers'> {
  replay.record({ type: 'began', step, name, ...terms });
  return { ...terms, answers: [] };
}

function beginToAsk(
  replay: Replay,
  pending: Pending,
  content: unknown,
  options: unknown,
): ReturnType<typeof begin> {
  const { until, role } = askTermsOf(options, replay.host.clock.now());
  return begin(replay, pending, {
    kind: 'ask',
    question: addressedTo(role, partsOf(content)),
    until,
  });
}

export function sleep(replay: Replay, name: string, time: unknown): Promise<unknown> {
  const { clock } = replay.host;
  return replay.request('sleep', name, (pending, known) => {
    const { until = 0 } =
      known ?? begin(replay, pending, { kind: 'sleep', until: wakeTimeOf(time, clock.now()) });
    replay.wait({
      pending,
      isDoze: time instanceof Doze,
      dueAt: () => until,
      end: () => replay.conclude(pending, { type: 'value' }),
    });
  }).promise;
}

/** A message, and who sent it if that was not the task's own principal. */
export interface Received {
  message: Message;
  by?: string;
}

/** `messages` are the caller's, by the numbers of their events. */
export function ask(
  replay: Replay,
  messages: Map<number, Received>,
  ...[name, content, options]: [string, unknown, unknown]
): Promise<unknown> {
  return replay.request('ask', name, (pending, known) => {
    const {
      question = [],
      until = Infinity,
      answers,
    } = known ?? beginToAsk(replay, pending, content, options);
    const [answer] = answers.flatMap(({ at, event }) => {
      const { message, by } = messages.get(event) ?? {};
      const verdict = message && verdictOf(question, message.parts);
      const counts = message && (verdict !== undefined || !asksForApproval(question));
      return counts ? { at, message, by, approved: verdict === true } : [];
    });
    function end(): void {
      if (!answer) return replay.conclude(pending, { type: 'timeout' });
      const { message, approved, by = replay.plan.identity.principal } = answer;
      const value: Answer = { text: textOf(message.parts), message, approved, by };
      replay.conclude(pending, { type: 'value', value: copyJson(value, 'the answer') });
    }
    // A wait beside it may wake the task, which then asks again. An answer that names it still counts.
    const messageId = idFrom(replay.plan.identity.taskId, pending.id, 'question', answers.length);
    const dueAt = (): number => answer?.at ?? until;
    replay.wait({ pending, question: { parts: question, messageId }, dueAt, end });
  }).promise;
}

/** The first to come for a callback: at its own URL, or by its name and not yet taken by another. */
function signalFor(
  { plan: { log } }: Replay,
  { id, name }: Pending,
  taken?: string,
): Signal | undefined {
  if (taken !== undefined) return log.signals.get(taken);
  for (const signal of log.signals.values()) {
    const isFree = signal.step === undefined && !log.taken.has(signal.id);
    if (signal.step === id || (isFree && signal.name === name)) return signal;
  }
  return undefined;
}

function callbackOf(replay: Replay, own: Pending, url: string): Callback<unknown> {
  const { clock } = replay.host;
  let waits = 0;
  /** Once a wait has had its signal, every later one gets the same. */
  const taken = (): string | undefined =>
    Array.from({ length: waits }, (_, index) =>
      replay.plan.log.steps.get(`${index + 1}: ${own.id}`),
    )
      .map((step) => step?.end?.signal)
      .find(Boolean);
  const wait: Callback<unknown>['wait'] = (options) =>
    replay.request(
      'wait',
      own.name,
      (pending, known) => {
        const { until = Infinity } =
          known ??
          begin(replay, pending, { kind: 'wait', until: deadlineOf(options, clock.now()) });
        const signal = (): Signal | undefined => signalFor(replay, own, taken());
        function end(): void {
          const first = signal();
          if (!first || first.at > until) return replay.conclude(pending, { type: 'timeout' });
          replay.conclude(pending, { type: 'value', value: first.value }, { signal: first.id });
        }
        const dueAt = (): number => Math.min(signal()?.at ?? Infinity, until);
        replay.wait({ pending, callback: own.name, dueAt, end });
      },
      `${++waits}: ${own.id}`,
    ).promise;
  return { url, wait };
}

export async function callback(replay: Replay, name: string): Promise<Callback<unknown>> {
  const { callbackUrl } = replay.host;
  const own = replay.request('callback', name, (pending, known) => {
    const token = CALLBACK_TOKEN_PREFIX + randomBytes(32).toString('base64url');
    callbackUrl(token); // throws if this server has no address
    if (!known) begin(replay, pending, { kind: 'callback', token });
    replay.conclude(pending, { type: 'value' });
  });
  await own.promise;
  return callbackOf(replay, own, callbackUrl(replay.plan.log.steps.get(own.id)?.token ?? ''));
}
