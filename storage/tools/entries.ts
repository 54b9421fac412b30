/**
 * What a store holds, in the terms of neither store. Each is a line of an export, so these are part
 * of the stored format. A new kind needs a place in `KINDS`, and the compiler then asks for its
 * lines in `export.ts` and for a case in each store's fill.
 */
import type { Json, JsonObject } from '../../machines/protocol/a2a.js';
import type { StepEntry } from '../../machines/step-log.js';
import type { TaskEvent } from '../../machines/task-log.js';
import type { ArtifactFate, CallbackAddress, Carry, SessionId } from '../records.js';
import type { StoredArtifact, TaskRecord, TurnInput, Webhook } from '../records.js';
import type { DailyUsage } from '../usage.js';

/** In the order of an export. Each may refer to those before it. */
export const KINDS = ['log', 'callback', 'session', 'artifact', 'receipt', 'usage'] as const;

export interface LogEntry {
  type: 'log';
  record: TaskRecord;
  events: TaskEvent[];
  stepLog: StepEntry[];
  input?: TurnInput;
  carry?: Carry;
  webhooks: Webhook[];
  withheld?: Withheld;
}

/** The secrets that an export left out of a task, and that no import can make up for. */
export interface Withheld {
  webhooks: number;
  stepResults: number;
  /** The task, or a retry of it, would miss them. */
  isNeeded: boolean;
}

export interface CallbackEntry extends CallbackAddress {
  type: 'callback';
  /** Of its token. */
  hash: string;
}

export interface SessionHead extends SessionId {
  epoch: number;
  historyBytes: number;
  /** When its last unfinished task finished; absent while it has one. */
  idleSince?: number;
}

export interface SessionEntry extends SessionHead {
  type: 'session';
  state: JsonObject;
  history: Json[];
  /** How many it has. Each is an entry of its own. */
  artifacts: number;
  goneArtifacts: { id: string; fate: ArtifactFate }[];
}

export interface ArtifactEntry extends SessionId {
  type: 'artifact';
  artifact: StoredArtifact;
  base64: string;
}

export interface ReceiptEntry {
  type: 'receipt';
  name: string;
  taskId: string;
  digest: string;
  /** When retention dropped the task, if it has. */
  droppedAt?: number;
}

export interface UsageEntry {
  type: 'usage';
  usage: DailyUsage;
}

export type Entry =
  LogEntry | CallbackEntry | SessionEntry | ArtifactEntry | ReceiptEntry | UsageEntry;

/** A session's state is not measured, so each is taken to have a large one. */
export const sessionBytes = ({ historyBytes }: SessionHead): number => historyBytes + 128 * 1024;
