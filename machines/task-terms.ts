/** What the task chart is told, what it keeps, and what it asks for. */
import type { StateValue } from 'xstate';
import type { JsonObject, Message, Part, TaskState } from './protocol/a2a.js';
import type { Signal, StepEntry } from './step-log.js';
import type { OutputEvent, Source } from './task-log.js';

/** What goes with a status: words for the caller, the message it answers, new task metadata. */
export interface Note {
  parts?: Part[];
  /** For words that may be said again, and are then the same message. */
  messageId?: string;
  received?: Message;
  by?: string;
  metadata?: JsonObject;
  source?: Source;
}

export function say(text: string): Note {
  return { parts: [{ text }] };
}

/** What a resumable turn waits for. The first to come wakes it. */
export interface Waits {
  until?: number;
  /** By name. */
  callbacks: string[];
  /** The step that the caller's next message answers. */
  ask?: string;
}

/** Names one call of the agent's `run`. */
export interface RunId {
  /** The number of the current or last turn, counted from 1. */
  turn: number;
  /** Counts the calls in resumable turns, which may have many. */
  run?: number;
}

export interface StoredContext extends RunId {
  /** What the turn starts from: a message in the store, or a credential in memory alone. */
  input?: 'stored' | 'credential';
  /** What the task asked when it was given that credential. */
  question?: Part[];
  /** While it is paused: the role that may answer, which its own principal then may not. */
  approver?: string;
  /** The turn was queued by a server that would keep it through a restart. */
  isKept?: boolean;
  /** The agent has left a memo, and no call of `run` has been given it. */
  holdsMemo?: boolean;
  /** The turn has begun and has not ended, and `run` may be called again for it. */
  resumable?: boolean;
  waits?: Waits;
  /** How often in a row the server has died under the turn with no step finished. */
  recoveries?: number;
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

/** Such as `submitted` or `working.waiting`. */
export function chartStateOf({ value }: TaskSnapshot): string {
  return typeof value === 'string' ? value : Object.entries(value).flat().map(String).join('.');
}

/** Which server was cut off, and when that was found, as an ISO 8601 time. */
export interface Interruption {
  bootId: string;
  at: string;
}

/** What an agent's turn reports. */
export type Report =
  /** `run` is being called with the last pause's memo, or has returned a pause with a new one. */
  | { type: 'tookMemo' | 'leftMemo' }
  | { type: 'progress'; note: Note }
  | { type: 'annotate'; metadata: JsonObject; source?: Source }
  | { type: 'output'; outputs: OutputEvent[] }
  | { type: 'complete' | 'askForInput' | 'askForAuth'; outputs: OutputEvent[]; note: Note }
  | { type: 'reject'; note: Note }
  /** The `entries` tell an operator what was thrown. */
  | { type: 'fail'; note: Note; entries?: StepEntry[] }
  | { type: 'record'; entries: StepEntry[] }
  /** No step is running, and the turn cannot go on. */
  | { type: 'wait'; waits: Waits; note: Note }
  /** It was asked to stop, and is between steps. */
  | { type: 'halted' }
  /** A step is in doubt, and the agent did not deal with that. */
  | ({ type: 'doubt'; problem: string } & Interruption);

/** What callers, the host program and the runtime ask of a task. */
export type Command =
  /**
   * `answers` is the number of the event that asked. No other question may get the message.
   * `approver` is the role in which someone other than the task's principal sends it.
   */
  | { type: 'message'; note: Note; answers?: number; approver?: string }
  | { type: 'cancel' | 'abort'; note: Note }
  | { type: 'resume'; note: Note; question?: Part[] }
  /** The pause that ended this run has passed its deadline. */
  | ({ type: 'expire' } & RunId)
  | { type: 'signal'; signal: Signal }
  | { type: 'wake'; now: number }
  /** The server has begun to shut down. */
  | { type: 'stop' }
  /** The server that held the task has died or, if `isShutdown`, is out of time. */
  | ({ type: 'interrupt'; isShutdown?: boolean } & Interruption)
  /** The task comes to this server's queue from a wait, or from a server that had not begun on it. */
  | ({ type: 'join' } & Interruption)
  /** This server has lost the task's session. The next owner decides what becomes of the task. */
  | { type: 'disown' };

export type TaskChartEvent =
  | (Report & RunId)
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
  | { type: 'metadata'; metadata: JsonObject; source?: Source }
  | { type: 'outputs'; outputs: OutputEvent[] }
  | { type: 'checkpoint' }
  /** A commit that callers do not see: the snapshot, and these entries of the step log. */
  | { type: 'save'; entries: StepEntry[] }
  /** The message just received answers this step, and starts no turn of its own. */
  | { type: 'answer'; step: string }
  | { type: 'runTurn' }
  /** The turn is to begin no further step. */
  | { type: 'haltTurn' }
  | { type: 'endTurn' }
  /** Once the task's end is synced, the agent is to release what its memo names. */
  | { type: 'abandon' }
  /** The same, for what a resumable turn holds according to its step log. */
  | { type: 'abandonHolds' }
  /** Nobody may wait for this task. In an outage, no new work is taken either. */
  | { type: 'strand'; by: Stranding };

export type Stranding = 'outage' | 'damage';
