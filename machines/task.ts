import { assign, emit, raise, setup, type Snapshot } from 'xstate';
import type { JsonObject, Message, Part, TaskState } from './protocol/a2a.js';
import type { OutputEvent } from './task-log.js';

export interface TaskContext {
  /** The number of the current or last turn, counted from 1. */
  turn: number;
}

/** The persisted form of a task actor. */
export type TaskSnapshot = Snapshot<unknown> & { context: TaskContext };

/** What goes with a status: words for the caller, the message it answers, new task metadata. */
export interface Note {
  parts?: Part[];
  received?: Message;
  metadata?: JsonObject;
}

/** What an agent's turn reports. */
export type Report =
  | { type: 'progress'; note: Note }
  | { type: 'annotate'; metadata: JsonObject }
  | { type: 'output'; outputs: OutputEvent[] }
  | { type: 'complete' | 'askForInput' | 'askForAuth'; outputs: OutputEvent[]; note: Note }
  | { type: 'reject' | 'fail'; note: Note };

/** What callers, the host program and the runtime ask of a task. */
export type Command =
  | { type: 'message' | 'resume' | 'cancel' | 'interrupt' | 'abort'; note: Note }
  /** The pause that ended this turn has passed its deadline. */
  | { type: 'expire'; turn: number; note: Note };

export type TaskChartEvent =
  | (Report & { turn: number })
  | Command
  /** The session has reached this task and holds a slot for it. */
  | { type: 'start' }
  /** The store has synced `working`. */
  | { type: 'committed' };

/**
 * What the chart decides. The runtime carries these out and decides nothing itself. The words,
 * metadata and outputs are in the `cause`: the chart passes them on unread.
 */
export type TaskEffect =
  | { type: 'status'; state: TaskState; cause: TaskChartEvent }
  | { type: 'metadata' | 'outputs'; cause: TaskChartEvent }
  | { type: 'checkpoint' }
  | { type: 'runTurn' }
  | { type: 'endTurn' };

export function say(text: string): Note {
  return { parts: [{ text }] };
}

const announce = (state: TaskState) => ({ type: 'announce', params: { state } }) as const;

const nextTurn = { target: 'submitted', actions: 'countTurn' } as const;
const expire = { guard: 'isCurrentTurn', target: 'failed' } as const;

/**
 * A task's life. State names and context are part of the stored format.
 *
 * The agent is called by an entry action, not by an invoked actor: XState restarts invoked actors
 * when it restores a snapshot, but never repeats an entry action, so a restored task cannot run
 * its agent again.
 */
export const taskChart = setup({
  types: {} as { context: TaskContext; events: TaskChartEvent; emitted: TaskEffect },
  guards: {
    isCurrentTurn: ({ context, event }) => 'turn' in event && event.turn === context.turn,
  },
  delays: { turnTimeout: Infinity },
  actions: {
    countTurn: assign({ turn: ({ context }) => context.turn + 1 }),
    announce: emit(({ event }, { state }: { state: TaskState }) => ({
      type: 'status' as const,
      state,
      cause: event,
    })),
    addMetadata: emit(({ event }) => ({ type: 'metadata' as const, cause: event })),
    addOutputs: emit(({ event }) => ({ type: 'outputs' as const, cause: event })),
    checkpointSession: emit({ type: 'checkpoint' }),
    runTurn: emit({ type: 'runTurn' }),
    endTurn: emit({ type: 'endTurn' }),
    timeOut: raise({ type: 'abort', note: say('The turn ran for longer than --turn-timeout.') }),
  },
}).createMachine({
  id: 'task',
  context: { turn: 0 },
  initial: 'new',
  on: { cancel: '.canceled', abort: '.failed' },
  states: {
    new: { on: { message: nextTurn } },
    submitted: {
      entry: announce('TASK_STATE_SUBMITTED'),
      on: { start: 'working', interrupt: 'failed' },
    },
    working: {
      entry: announce('TASK_STATE_WORKING'),
      on: { interrupt: 'failed' },
      initial: 'committing',
      states: {
        committing: { on: { committed: 'running' } },
        running: {
          entry: 'runTurn',
          exit: 'endTurn',
          after: { turnTimeout: { actions: 'timeOut' } },
          on: {
            progress: { guard: 'isCurrentTurn', actions: announce('TASK_STATE_WORKING') },
            annotate: { guard: 'isCurrentTurn', actions: 'addMetadata' },
            output: { guard: 'isCurrentTurn', actions: 'addOutputs' },
            complete: {
              guard: 'isCurrentTurn',
              actions: ['addOutputs', 'checkpointSession'],
              target: '#task.completed',
            },
            askForInput: {
              guard: 'isCurrentTurn',
              actions: ['addOutputs', 'checkpointSession'],
              target: '#task.input_required',
            },
            askForAuth: {
              guard: 'isCurrentTurn',
              actions: ['addOutputs', 'checkpointSession'],
              target: '#task.auth_required',
            },
            reject: { guard: 'isCurrentTurn', target: '#task.rejected' },
            fail: { guard: 'isCurrentTurn', target: '#task.failed' },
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
    completed: { type: 'final', entry: announce('TASK_STATE_COMPLETED') },
    failed: { type: 'final', entry: announce('TASK_STATE_FAILED') },
    canceled: { type: 'final', entry: announce('TASK_STATE_CANCELED') },
    rejected: { type: 'final', entry: announce('TASK_STATE_REJECTED') },
  },
});

export type TaskChart = typeof taskChart;

/** All that the chart reads of an event. */
export function gistOf(event: TaskChartEvent): { type: string; turn?: number } {
  return { type: event.type, turn: 'turn' in event ? event.turn : undefined };
}
