import { and, assign, emit, enqueueActions, fromPromise, setup, type StateValue } from 'xstate';
import type { SnapshotFrom } from 'xstate';
import type { JsonObject, Message, Part, TaskState } from './protocol/a2a.js';
import type { OutputEvent } from './task-log.js';

/** What goes with a status: words for the caller, the message it answers, new task metadata. */
export interface Note {
  parts?: Part[];
  received?: Message;
  metadata?: JsonObject;
}

export interface StoredContext {
  /** The number of the current or last turn, counted from 1. */
  turn: number;
  /** What that turn starts from: a message in the store, or a credential in memory alone. */
  input?: 'stored' | 'credential';
  /** The agent has left a memo, and no call of `run` has been given it. */
  holdsMemo?: boolean;
}

export interface TaskContext extends StoredContext {
  /** Why the task fails. */
  why?: Note;
  failedCommits?: number;
}

/** The stored form of a task actor. State names and context are part of the stored format. */
export interface TaskSnapshot {
  value: StateValue;
  context: StoredContext;
}

/** What an agent's turn reports. */
export type Report =
  /** `run` is being called with the last pause's memo, or has returned a pause with a new one. */
  | { type: 'tookMemo' | 'leftMemo' }
  | { type: 'progress'; note: Note }
  | { type: 'annotate'; metadata: JsonObject }
  | { type: 'output'; outputs: OutputEvent[] }
  | { type: 'complete' | 'askForInput' | 'askForAuth'; outputs: OutputEvent[]; note: Note }
  | { type: 'reject' | 'fail'; note: Note };

/** What callers, the host program and the runtime ask of a task. */
export type Command =
  | { type: 'message' | 'resume' | 'cancel' | 'abort'; note: Note }
  /** The pause that ended this turn has passed its deadline. */
  | { type: 'expire'; turn: number }
  /** The server has begun to shut down. */
  | { type: 'stop' }
  /** The server that held the task is gone, or is out of time. `question` is the last pause's. */
  | { type: 'interrupt'; bootId: string; at: string; question?: Part[] };

export type TaskChartEvent =
  | (Report & { turn: number })
  | Command
  /** The session has reached this task and holds a slot for it. */
  | { type: 'start' }
  /** The store has synced all that the chart has announced. */
  | { type: 'committed' }
  /** The next two go to a new actor, made from what is stored. `lost` is the old one's context. */
  | { type: 'commitFailed'; lost: TaskContext; isDamage: boolean }
  /** The store has no room for a new task, or someone else has changed this one. */
  | { type: 'commitRefused' };

/** What the chart decides. The runtime carries these out and decides nothing itself. */
export type TaskEffect =
  | { type: 'status'; state: TaskState; note: Note }
  | { type: 'metadata'; metadata: JsonObject }
  | { type: 'outputs'; outputs: OutputEvent[] }
  | { type: 'checkpoint' }
  | { type: 'runTurn' }
  | { type: 'endTurn' }
  /** Once the task's end is synced, the agent is to release what its memo names. */
  | { type: 'abandon' }
  /** Nobody may wait for this task. In an outage, no new work is taken either. */
  | { type: 'strand'; by: Stranding };

export type Stranding = 'outage' | 'damage';

export function say(text: string): Note {
  return { parts: [{ text }] };
}

const RETRY_WRITE_MS = 250;

function interruption(event: TaskChartEvent, consequence: string): Note | undefined {
  if (event.type !== 'interrupt') return undefined;
  const kedi_interruption = {
    reason: 'server_interrupted',
    previous_boot_id: event.bootId,
    detected_at: event.at,
  };
  const cause = 'The server was interrupted before this task finished (server_interrupted).';
  return { ...say(`${cause} ${consequence}`), metadata: { kedi_interruption } };
}

const noteOf = (event: TaskChartEvent): Note => ('note' in event ? event.note : {});

const announce = (state: TaskState) => ({ type: 'announce', params: { state } }) as const;

const failed = '#task.failed';
const nextTurn = { target: 'submitted', actions: 'countTurn' } as const;
const expire = { guard: 'isCurrentTurn', target: failed, actions: 'blameSilence' } as const;
const neverStarted = { target: failed, actions: 'blameInterruptedWait' } as const;
const writeAgain = [{ guard: 'wasNeverStored', target: 'probing' }, { target: failed }] as const;
const endIn = (state: string) =>
  ({
    guard: 'isCurrentTurn',
    actions: ['addOutputs', 'checkpointSession'],
    target: `#task.${state}`,
  }) as const;

/**
 * A task's life. While it is `seated` it has a place in its session, and a state that is `unstored`
 * is the actor's own business and never reaches the store.
 *
 * The agent is called by an entry action, not by an invoked actor: XState restarts invoked actors
 * when it restores a snapshot, but never repeats an entry action.
 */
export const taskChart = setup({
  types: {} as {
    context: TaskContext;
    events: TaskChartEvent;
    emitted: TaskEffect;
    tags: 'seated' | 'unstored';
  },
  actors: {
    /** A write of nothing in particular, to learn whether writes work. */
    probe: fromPromise<void>(() => Promise.reject(new Error('the task chart was given no store'))),
  },
  guards: {
    /** `--keep-queued`. */
    keepsQueued: () => false,
    isCurrentTurn: ({ context, event }) => 'turn' in event && event.turn === context.turn,
    hasStoredInput: ({ context }) => context.input === 'stored',
    needsCredential: ({ context }) => context.input === 'credential',
    wasNeverStored: ({ context }) => context.turn === 0,
    hasFailedBefore: ({ event }) => event.type === 'commitFailed' && !!event.lost.failedCommits,
    isDamage: ({ event }) => event.type === 'commitFailed' && event.isDamage,
  },
  delays: { turnTimeout: Infinity, retryWrite: RETRY_WRITE_MS },
  actions: {
    countTurn: assign(({ context, event }) => ({
      turn: context.turn + 1,
      input: event.type === 'resume' ? ('credential' as const) : ('stored' as const),
    })),
    holdMemo: assign({ holdsMemo: true }),
    releaseMemo: assign({ holdsMemo: false }),
    abandonMemo: enqueueActions(({ context, enqueue }) => {
      if (context.holdsMemo) enqueue.emit({ type: 'abandon' });
    }),

    announce: emit(({ context, event }, { state }: { state: TaskState }) => ({
      type: 'status' as const,
      state,
      note:
        event.type === 'interrupt' && !context.why
          ? { parts: event.question }
          : (context.why ?? noteOf(event)),
    })),
    addMetadata: emit(({ event }) => ({
      type: 'metadata' as const,
      metadata: 'metadata' in event ? event.metadata : {},
    })),
    addOutputs: emit(({ event }) => ({
      type: 'outputs' as const,
      outputs: 'outputs' in event ? event.outputs : [],
    })),
    checkpointSession: emit({ type: 'checkpoint' }),
    runTurn: emit({ type: 'runTurn' }),
    endTurn: emit({ type: 'endTurn' }),
    beginOutage: emit({ type: 'strand', by: 'outage' }),
    giveUp: emit({ type: 'strand', by: 'damage' }),

    blameTimeout: assign({ why: say('The turn ran for longer than --turn-timeout.') }),
    blameSilence: assign({ why: say('Nobody answered this task within --pause-timeout.') }),
    blameInterruptedWait: assign(({ event }) => ({
      why: interruption(event, 'Its agent had not started on the last message, and will not.'),
    })),
    blameInterruptedRun: assign(({ event }) => ({
      why: interruption(
        event,
        'Its agent had started. It was not run again; whatever it had already done stays done.',
      ),
    })),
    blameStorage: assign(({ event }) => {
      if (event.type !== 'commitFailed') return {};
      const { why, holdsMemo, failedCommits = 0 } = event.lost;
      // When an interruption is what could not be stored, the task was interrupted all the same.
      const wasInterrupted = why?.metadata?.kedi_interruption !== undefined;
      return {
        why: wasInterrupted ? why : say('The server could not store this task.'),
        holdsMemo,
        failedCommits: failedCommits + 1,
      };
    }),
  },
}).createMachine({
  id: 'task',
  context: { turn: 0 },
  initial: 'new',
  on: {
    cancel: '.canceled',
    abort: '.failed',
    commitRefused: '.released',
    commitFailed: [
      // A damaged record will not mend itself, and must not close the server to other work.
      { guard: and(['hasFailedBefore', 'isDamage']), target: '.unwritten.damaged' },
      { guard: 'hasFailedBefore', target: '.unwritten.outage', actions: 'blameStorage' },
      { guard: 'wasNeverStored', target: '.unwritten.probing', actions: 'blameStorage' },
      { target: '.failed', actions: 'blameStorage' },
    ],
  },
  states: {
    new: { on: { message: nextTurn } },
    submitted: {
      tags: 'seated',
      entry: announce('TASK_STATE_SUBMITTED'),
      on: {
        start: 'working',
        stop: { guard: 'keepsQueued', target: 'released' },
        interrupt: [
          { guard: and(['keepsQueued', 'hasStoredInput']) },
          { guard: and(['keepsQueued', 'needsCredential']), target: 'auth_required' },
          neverStarted,
        ],
      },
    },
    working: {
      tags: 'seated',
      entry: announce('TASK_STATE_WORKING'),
      initial: 'committing',
      states: {
        committing: { on: { committed: 'running', interrupt: neverStarted } },
        running: {
          entry: 'runTurn',
          exit: 'endTurn',
          after: { turnTimeout: { target: failed, actions: 'blameTimeout' } },
          on: {
            interrupt: { target: failed, actions: 'blameInterruptedRun' },
            tookMemo: { guard: 'isCurrentTurn', actions: 'releaseMemo' },
            leftMemo: { guard: 'isCurrentTurn', actions: 'holdMemo' },
            progress: { guard: 'isCurrentTurn', actions: announce('TASK_STATE_WORKING') },
            annotate: { guard: 'isCurrentTurn', actions: 'addMetadata' },
            output: { guard: 'isCurrentTurn', actions: 'addOutputs' },
            complete: endIn('completed'),
            askForInput: endIn('input_required'),
            askForAuth: endIn('auth_required'),
            reject: { guard: 'isCurrentTurn', target: '#task.rejected' },
            fail: { guard: 'isCurrentTurn', target: failed },
          },
        },
      },
    },
    input_required: {
      entry: announce('TASK_STATE_INPUT_REQUIRED'),
      on: { message: nextTurn, expire },
    },
    auth_required: {
      entry: announce('TASK_STATE_AUTH_REQUIRED'),
      on: { message: nextTurn, resume: nextTurn, expire },
    },
    // A commit has failed, and the store does not say so yet.
    unwritten: {
      tags: 'unstored',
      initial: 'probing',
      states: {
        probing: { invoke: { src: 'probe', onDone: '#task.released', onError: 'outage' } },
        outage: {
          entry: 'beginOutage',
          after: { retryWrite: writeAgain },
          on: { stop: writeAgain },
        },
        damaged: { entry: 'giveUp' },
      },
    },
    // This actor is done with the task, which stays as it is stored.
    released: { type: 'final', tags: 'unstored' },
    completed: { type: 'final', entry: announce('TASK_STATE_COMPLETED') },
    failed: { type: 'final', entry: [announce('TASK_STATE_FAILED'), 'abandonMemo'] },
    canceled: { type: 'final', entry: [announce('TASK_STATE_CANCELED'), 'abandonMemo'] },
    rejected: { type: 'final', entry: announce('TASK_STATE_REJECTED') },
  },
});

export type TaskChart = typeof taskChart;
export type LiveSnapshot = SnapshotFrom<TaskChart>;

/**
 * What a commit stores: the furthest that the task can get before the next one. Once `working` is
 * on disk the agent may have been called, memo and all, so no stored snapshot waits to call it.
 */
export function storedForm(snapshot: LiveSnapshot): TaskSnapshot {
  const { turn, input, holdsMemo } = snapshot.context;
  if (snapshot.matches('working')) return { value: { working: 'running' }, context: { turn } };
  if (snapshot.matches('submitted')) {
    return { value: 'submitted', context: { turn, input, holdsMemo } };
  }
  return { value: snapshot.value, context: { turn, holdsMemo } };
}
