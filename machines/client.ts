import { and, assign, fromCallback, fromPromise, not, or, setup, stateIn } from 'xstate';
import type { TaskState } from './protocol/a2a.js';
import type { TroupeError } from './protocol/errors.js';

/** `send` waits for the outcome and `start` only for the task id. `request` is safe to repeat. */
export type Goal = 'send' | 'start' | 'watch' | 'request';

export interface ClientInput {
  goal: Goal;
  /** The task to watch, or the paused one that the message answers. */
  taskId?: string;
  contextId?: string;
  messageId?: string;
  /** Waits out any outage, and sends the message again where that cannot run it twice. */
  resend?: boolean;
  timing: { timeoutMs: number; silenceMs: number; pollIntervalMs: number; retries: number };
}

/** What the peer's card says it can do. */
export interface Abilities {
  streams: boolean;
  replays: boolean;
  /** A message that it gets again under the same id runs once. */
  dedupes: boolean;
}

/** All that the chart learns of an answer. Content stays outside it, and so out of snapshots. */
export interface Sighting {
  taskId?: string;
  contextId?: string;
  state?: TaskState;
  /** The task has finished or newly paused, or the agent has replied without one. */
  isOutcome: boolean;
  /** It restates the whole task, so it does not show that a stream is delivering. */
  isSnapshot?: boolean;
  /** A message outside any task. It is the agent's reply, but more of that may follow. */
  isPiece?: boolean;
}

export interface Outlook {
  /** The peer may have acted on the request. */
  mayHaveArrived: boolean;
  /** An outage is worth waiting out, a fault a few more tries, and a refusal none. */
  retry: 'patiently' | 'briefly' | 'never';
  retryAfterMs?: number;
  /** The peer says that it has no such operation. */
  isUnsupported?: boolean;
}

/** A request that failed. The chart's actors reject with this. */
export class Setback extends Error {
  readonly error: TroupeError;
  readonly outlook: Outlook;

  constructor(error: TroupeError, outlook: Outlook) {
    super(error.message);
    this.error = error;
    this.outlook = outlook;
  }
}

export interface ClientContext extends ClientInput, Abilities {
  state?: TaskState;
  /** The agent has begun a reply without a task, and has not ended it. */
  isReplying: boolean;
  /** Requests that have failed in a row. */
  failures: number;
  /** Subscriptions in a row that have delivered nothing new. */
  resubscribes: number;
  /** Events may have been missed, so the outcome must be read from the task itself. */
  mayHaveGap: boolean;
  /** An earlier send may have arrived, so no later refusal shows that nothing ran. */
  isInDoubt: boolean;
  /** The timeout or an abort ended the call, and not its last setback. */
  gaveUp: boolean;
  /** What the last request failed with, until one succeeds. */
  setback?: unknown;
}

export type StreamNews =
  /** Bytes came, if only a heartbeat. */
  | { type: 'heard' }
  | { type: 'sighted'; output: Sighting }
  /** Without an error, the peer ended the stream. */
  | { type: 'broke'; error?: unknown };

export type ClientEvent = StreamNews | { type: 'abort' };

export const MAX_RESUBSCRIBES = 3;
/** With no task at stake, a peer that is not there is most likely a wrong address. */
const RETRIES_WITHOUT_A_TASK = 2;
const FIRST_BACKOFF_MS = 200;
const LONGEST_BACKOFF_MS = 10_000;
/** A longer `Retry-After` is waited out only for a task that is being watched. */
const LONGEST_BRIEF_WAIT_MS = 60_000;

/** Of an error that nobody foresaw, assume the worst. */
function outlookOf(error: unknown): Outlook {
  return error instanceof Setback ? error.outlook : { mayHaveArrived: true, retry: 'never' };
}

type Carrier = { event: object };
const errorOf = ({ event }: Carrier): unknown => ('error' in event ? event.error : undefined);
const outputOf = <T>({ event }: Carrier): T => ('output' in event ? event.output : {}) as T;

function provided<T, Input = undefined>(): ReturnType<typeof fromPromise<T, Input>> {
  return fromPromise<T, Input>(() =>
    Promise.reject(new Error('the client chart was given no I/O')),
  );
}

const settle = { guard: 'isOutcome', target: '#client.settled', actions: 'noteSighting' } as const;
const fail = { target: '#client.failed', actions: 'noteSetback' } as const;
const retry = { guard: 'mayRetry', target: 'waiting', actions: 'noteSetback' } as const;
const waitOut = { ...retry, guard: 'waitsOutOutage' } as const;
const leaveInDoubt = { guard: 'isInDoubt', target: '#client.ambiguous' } as const;
const stopResending = [{ ...leaveInDoubt, actions: 'noteSetback' }, fail] as const;
const sendFirst = { target: '#client.sending', actions: 'forgetSetbacks' } as const;
const sendAgain = [
  { guard: 'answersAPause', target: '#client.resending.checkingTask' },
  { target: '#client.sending' },
] as const;
const giveUpInDoubt = {
  guard: 'mayHaveSent',
  target: '.ambiguous',
  actions: 'noteGivingUp',
} as const;
const backOff = { after: { backoff: 'asking' } } as const;
const confirm = {
  target: '#client.polling',
  actions: ['noteSighting', 'giveUpStreaming'],
} as const;
const resubscribe = {
  guard: 'mayResubscribe',
  target: '#client.resubscribing.waiting',
  actions: 'noteSetback',
} as const;
const pollInstead = { target: '#client.polling', actions: 'giveUpStreaming' } as const;
const streamLost = [
  resubscribe,
  {
    guard: 'isToldToWait',
    target: '#client.polling.waiting',
    actions: ['noteSetback', 'giveUpStreaming'],
  },
  pollInstead,
] as const;
/** Without a task there is nothing to read again, so a reply that breaks off is lost. */
const whileReplying = {
  sighted: [
    settle,
    { guard: 'isPiece', target: 'continuing', reenter: true, actions: 'noteSighting' },
    { ...settle, guard: { type: 'wants', params: { goal: 'start' } } },
    { target: 'listening', actions: 'noteSighting' },
  ],
  broke: { target: '#client.ambiguous', actions: 'noteSetback' },
} as const;

/**
 * One outbound call. Without `resend`, a message is sent again only if the peer has refused to
 * stream it, so it runs at most once. No transition cancels anything: giving up ends the watching.
 */
export const clientChart = setup({
  types: {} as { context: ClientContext; input: ClientInput; events: ClientEvent },
  actors: {
    /** Reads the card, and checks that this call can be made to this peer. */
    discover: provided<Abilities>(),
    /** Reads the paused task, to tell the pause that is being answered from the next one. */
    recall: provided<void>(),
    /** Reads the card afresh, since the peer may have restarted with other settings. */
    rediscover: provided<Pick<Abilities, 'dedupes'>>(),
    /** Reads the paused task again, to see whether someone else has answered it meanwhile. */
    reread: provided<{ hasMovedOn: boolean }>(),
    /** Resolves with the first answer. A stream that it opened is left for `listen`. */
    send: provided<Sighting, Pick<Abilities, 'streams'>>(),
    /** Opens a stream for `listen`. */
    subscribe: provided<void>(),
    /** Sends `StreamNews` from the open stream, and closes it when stopped. */
    listen: fromCallback(() => {}),
    poll: provided<Sighting>(),
    request: provided<void>(),
  },
  guards: {
    wants: ({ context }, { goal }: { goal: Goal }) => context.goal === goal,
    answersAPause: ({ context }) => context.taskId !== undefined,
    canStream: ({ context }) => context.streams,
    canReplay: ({ context }) => context.replays,
    mayHaveGap: ({ context }) => context.mayHaveGap,
    isOutcome: (args) => outputOf<Sighting>(args).isOutcome,
    isSnapshot: (args) => outputOf<Sighting>(args).isSnapshot === true,
    isPiece: (args) => outputOf<Sighting>(args).isPiece === true,
    refusesToStream: (args) =>
      args.context.streams && !args.context.isInDoubt && !!outlookOf(errorOf(args)).isUnsupported,
    mayHaveArrived: (args) => outlookOf(errorOf(args)).mayHaveArrived,
    isRefusal: (args) => outlookOf(errorOf(args)).retry === 'never',
    isOutage: (args) => outlookOf(errorOf(args)).retry === 'patiently',
    isToldToWait: (args) => outlookOf(errorOf(args)).retryAfterMs !== undefined,
    mayRetry: (args) => {
      const { failures, taskId, timing } = args.context;
      const { retry, retryAfterMs } = outlookOf(errorOf(args));
      if (retry === 'never' || failures >= timing.retries) return false;
      if (retryAfterMs !== undefined) return retryAfterMs <= LONGEST_BRIEF_WAIT_MS;
      return taskId !== undefined || failures < RETRIES_WITHOUT_A_TASK;
    },
    waitsOutOutage: (args) =>
      args.context.resend === true && outlookOf(errorOf(args)).retry === 'patiently',
    mayResend: (args) => {
      const { resend, dedupes, failures, timing } = args.context;
      const setback = errorOf(args);
      // An error that names a task shows that the message was taken.
      if (!resend || !(setback instanceof Setback) || setback.error.taskId) return false;
      const { mayHaveArrived, retry } = setback.outlook;
      if (mayHaveArrived && !dedupes) return false;
      return retry === 'patiently' || (retry === 'briefly' && failures < timing.retries);
    },
    isInDoubt: ({ context }) => context.isInDoubt,
    mayHaveSent: or([stateIn('sending'), ({ context }) => context.isInDoubt || context.isReplying]),
    hasStoppedDeduping: (args) => !outputOf<Abilities>(args).dedupes,
    hasMovedOn: (args) => outputOf<{ hasMovedOn: boolean }>(args).hasMovedOn,
    mayResubscribe: (args) =>
      args.context.resubscribes < MAX_RESUBSCRIBES &&
      (errorOf(args) === undefined || outlookOf(errorOf(args)).retry !== 'never'),
  },
  delays: {
    timeout: ({ context }) => context.timing.timeoutMs,
    silence: ({ context }) => context.timing.silenceMs,
    pollInterval: ({ context }) => context.timing.pollIntervalMs,
    backoff: ({ context: { failures, setback } }) => {
      const ceiling = Math.min(FIRST_BACKOFF_MS * 2 ** (failures - 1), LONGEST_BACKOFF_MS);
      // Jitter, so that the callers of a restarted server do not all come back at once.
      return (outlookOf(setback).retryAfterMs ?? 0) + (ceiling * (1 + Math.random())) / 2;
    },
  },
  actions: {
    noteAbilities: assign((args) => outputOf<Abilities>(args)),
    forgetSetbacks: assign({ failures: 0, setback: undefined }),
    noteSighting: assign((args) => {
      const { context } = args;
      const { taskId, contextId, state, isSnapshot, isPiece = false } = outputOf<Sighting>(args);
      return {
        taskId: taskId ?? context.taskId,
        contextId: contextId ?? context.contextId,
        state,
        isReplying: isPiece,
        isInDoubt: false,
        failures: 0,
        resubscribes: isSnapshot ? context.resubscribes : 0,
        setback: undefined,
      };
    }),
    noteSetback: assign((args) => ({
      failures: args.context.failures + 1,
      setback: errorOf(args),
    })),
    noteDoubt: assign((args) => ({
      isInDoubt: args.context.isInDoubt || outlookOf(errorOf(args)).mayHaveArrived,
    })),
    noteGivingUp: assign({ gaveUp: true }),
    countResubscribe: assign(({ context }) => ({
      resubscribes: context.resubscribes + 1,
      mayHaveGap: true,
    })),
    giveUpStreaming: assign({ streams: false }),
  },
}).createMachine({
  id: 'client',
  context: ({ input }) => ({
    ...input,
    streams: false,
    replays: false,
    dedupes: false,
    isReplying: false,
    failures: 0,
    resubscribes: 0,
    mayHaveGap: false,
    isInDoubt: false,
    gaveUp: false,
  }),
  initial: 'discovering',
  after: { timeout: [giveUpInDoubt, { target: '.timed_out' }] },
  on: { abort: [giveUpInDoubt, { target: '.aborted' }] },
  states: {
    discovering: {
      initial: 'asking',
      states: {
        asking: {
          invoke: {
            src: 'discover',
            onDone: { target: 'discovered', actions: ['noteAbilities', 'forgetSetbacks'] },
            onError: [waitOut, retry, fail],
          },
        },
        waiting: backOff,
        discovered: { type: 'final' },
      },
      onDone: [
        { guard: { type: 'wants', params: { goal: 'request' } }, target: 'requesting' },
        { guard: { type: 'wants', params: { goal: 'watch' } }, target: 'polling' },
        { guard: 'answersAPause', target: 'recalling' },
        { target: 'sending' },
      ],
    },
    requesting: {
      initial: 'asking',
      states: {
        asking: {
          invoke: { src: 'request', onDone: '#client.settled', onError: [waitOut, retry, fail] },
        },
        waiting: backOff,
      },
    },
    recalling: {
      initial: 'asking',
      states: {
        asking: {
          // If the peer refuses the read, its answer to the message says why. After any other
          // failure nothing is sent, since the old pause could then be taken for a new one.
          invoke: {
            src: 'recall',
            onDone: sendFirst,
            onError: [waitOut, retry, { ...sendFirst, guard: 'isRefusal' }, fail],
          },
        },
        waiting: backOff,
      },
    },
    sending: {
      invoke: {
        src: 'send',
        input: ({ context: { streams } }) => ({ streams }),
        onDone: [
          { guard: 'isPiece', target: 'streaming.replying', actions: 'noteSighting' },
          { ...settle, guard: { type: 'wants', params: { goal: 'start' } } },
          // A peer that replays leaves large artifacts out of a stream's opening snapshot.
          { ...confirm, guard: and(['isOutcome', 'isSnapshot', 'canReplay']) },
          settle,
          { guard: 'canStream', target: 'streaming', actions: 'noteSighting' },
          { target: 'polling.resting', actions: 'noteSighting' },
        ],
        onError: [
          { guard: 'refusesToStream', target: 'resending.unstreamed', actions: 'giveUpStreaming' },
          { guard: 'mayResend', target: 'resending', actions: ['noteSetback', 'noteDoubt'] },
          { guard: 'mayHaveArrived', target: 'ambiguous', actions: 'noteSetback' },
          ...stopResending,
        ],
      },
    },
    resending: {
      initial: 'waiting',
      states: {
        waiting: {
          after: { backoff: [{ guard: 'isInDoubt', target: 'checkingCard' }, ...sendAgain] },
        },
        unstreamed: { always: sendAgain },
        checkingCard: {
          invoke: {
            src: 'rediscover',
            onDone: [{ guard: 'hasStoppedDeduping', target: '#client.ambiguous' }, ...sendAgain],
            onError: [waitOut, retry, { target: '#client.ambiguous', actions: 'noteSetback' }],
          },
        },
        checkingTask: {
          invoke: {
            src: 'reread',
            onDone: [
              { guard: not('hasMovedOn'), target: '#client.sending' },
              leaveInDoubt,
              { target: '#client.overtaken' },
            ],
            onError: [waitOut, retry, ...stopResending],
          },
        },
      },
    },
    streaming: {
      invoke: { src: 'listen' },
      initial: 'listening',
      states: {
        listening: { after: { silence: [resubscribe, pollInstead] } },
        /** One message is a whole reply, as the specification has it, even if the stream stays open. */
        replying: {
          after: { silence: '#client.settled' },
          on: { ...whileReplying, heard: { target: 'replying', reenter: true } },
        },
        /** After a second, only the end of the stream shows that the reply is whole. */
        continuing: {
          after: { silence: '#client.ambiguous' },
          on: { ...whileReplying, heard: { target: 'continuing', reenter: true } },
        },
      },
      on: {
        heard: '.listening',
        sighted: [
          { ...confirm, guard: and(['isOutcome', 'mayHaveGap']) },
          settle,
          { target: '.listening', actions: 'noteSighting' },
        ],
        broke: streamLost,
      },
    },
    resubscribing: {
      initial: 'asking',
      states: {
        asking: {
          entry: 'countResubscribe',
          invoke: { src: 'subscribe', onDone: '#client.streaming', onError: streamLost },
        },
        waiting: backOff,
      },
    },
    polling: {
      initial: 'asking',
      states: {
        asking: {
          invoke: {
            src: 'poll',
            onDone: [
              settle,
              { guard: not('canStream'), target: 'resting', actions: 'noteSighting' },
              { target: '#client.resubscribing', actions: 'noteSighting' },
            ],
            onError: [{ ...retry, guard: 'isOutage' }, retry, fail],
          },
        },
        resting: { after: { pollInterval: 'asking' } },
        waiting: backOff,
      },
    },
    settled: { type: 'final' },
    ambiguous: { type: 'final' },
    /** Someone else may have answered the pause first, so this answer was not sent again. */
    overtaken: { type: 'final' },
    timed_out: { type: 'final' },
    aborted: { type: 'final' },
    failed: { type: 'final' },
  },
});

export type ClientChart = typeof clientChart;
