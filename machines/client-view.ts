import {
  appendChunk,
  type Artifact,
  copyArtifact,
  isActive,
  isPaused,
  isTerminal,
  type Message,
  type Part,
  type StreamResponse,
  type Task,
  type TaskArtifactUpdate,
  type TaskStatus,
} from './protocol/a2a.js';
import { roleAskedBy } from './protocol/approvals.js';
import type { Sighting } from './client.js';
import { chunkText, Reply } from './client-reply.js';

/** A pause that still stands after so many reads is one that the answer did not lift. */
const MAX_DOUBTS = 60;

const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

/** What `now` adds to `before`, wherever the peer has cut its text. Nothing if it is no sequel. */
function additionTo(before: readonly Part[], now: readonly Part[]): Part[] | undefined {
  if ([...before, ...now].every((part) => part.text !== undefined)) {
    const [had, has] = [chunkText(before), chunkText(now)];
    if (!has.startsWith(had)) return undefined;
    return has === had ? [] : [{ text: has.slice(had.length) }];
  }
  return same(before, now.slice(0, before.length)) ? now.slice(before.length) : undefined;
}

const keyOf = ({ state, timestamp, message }: TaskStatus): unknown[] => [
  state,
  timestamp,
  message?.parts,
];

const hasTaken = ({ history = [] }: Task, messageId: string): boolean =>
  history.some((message) => message.messageId === messageId);

/** The pauses that a call waits through: those that wait for a role, or all. */
export type WaitThrough = 'approvals' | 'pauses';

/**
 * A remote task as one call has seen it. Snapshots and updates go in, from any number of streams
 * and polls; what comes out through `report` tells each thing once.
 */
export class TaskView {
  readonly #report: (news: StreamResponse) => void;
  readonly #artifacts = new Map<string, Artifact>();
  #task?: Omit<Task, 'artifacts'>;
  #isAnnounced = false;
  /** The pause that this call answers. Some peers go on showing it for a while. */
  #answered?: TaskStatus;
  #timesDoubted = 0;
  /** The last that the agent said while it worked, which may turn out to be its answer. */
  #said?: Message;
  /** The messages that it has sent outside any status. */
  #pieces?: Reply;
  #endsInPiece = false;
  /** What this peer says while it works is only ever progress. */
  keepsProgressApart = false;
  waitThrough?: WaitThrough;

  constructor(report: (news: StreamResponse) => void) {
    this.#report = report;
  }

  /** The agent's last word, if that was one or more messages outside any status. */
  get reply(): Message | undefined {
    return this.#endsInPiece ? this.#pieces?.message : undefined;
  }

  get task(): Task | undefined {
    const artifacts = [...this.#artifacts.values()];
    if (!this.#task) return undefined;
    if (artifacts.length > 0) return { ...this.#task, artifacts };
    const { status, history = [] } = this.#task;
    // A server moves that message into the history, where a poll finds it. A stream does not say so.
    const said = status.message ? undefined : (this.#said ?? this.#pieces?.message);
    return { ...this.#task, ...(said && { history: [...history, said] }) };
  }

  /** Takes in, without reporting it, the task as it stood before the message with this id. */
  recall(recalled: Task, messageId: string): void {
    // Its history ends with the question, which is not to be taken for the answer.
    const { artifacts = [], history: _, ...task } = recalled;
    for (const artifact of artifacts) this.#keep(artifact);
    this.#task = task;
    if (isPaused(task.status.state) && !hasTaken(recalled, messageId)) this.#answered = task.status;
  }

  /** Whether the message, sent now, could be taken as the answer to a question that came later. */
  hasMovedOn(task: Task, messageId: string): boolean {
    const { status } = task;
    if (isTerminal(status.state) || hasTaken(task, messageId)) return false;
    // The first read was refused, so there is nothing to compare with.
    if (!this.#task) return true;
    return this.#answered ? !same(status, this.#answered) : isPaused(status.state);
  }

  take(response: StreamResponse): Sighting {
    this.#endsInPiece = 'message' in response;
    if ('message' in response) return this.#takePiece(response.message);
    if ('task' in response) return this.#takeSnapshot(response.task);
    const update = 'statusUpdate' in response ? response.statusUpdate : response.artifactUpdate;
    const task = (this.#task ??= {
      id: update.taskId,
      contextId: update.contextId,
      status: 'status' in update ? update.status : { state: 'TASK_STATE_WORKING' },
    });
    this.#announce(task);
    if ('artifact' in update) {
      this.#takeChunk({ ...update, ...this.#ids() });
      return this.#sighting(false);
    }
    this.#answered = undefined;
    task.status = update.status;
    this.#hear(update.status);
    if (update.metadata) task.metadata = { ...task.metadata, ...update.metadata };
    this.#report({ statusUpdate: { ...update, ...this.#ids() } });
    return this.#sighting(true);
  }

  /** Takes in a task that was read by itself. Pieces from a stream before that may not be all. */
  takeRead(task: Task): Sighting {
    this.#pieces = undefined;
    return this.take({ task });
  }

  /** The agent has answered with `reply`, and no more will come. */
  replied(): Sighting {
    const { taskId = this.#task?.id, contextId = this.#task?.contextId } = this.reply ?? {};
    return { taskId, contextId, isOutcome: true };
  }

  #takePiece(message: Message): Sighting {
    if (this.#pieces?.message.role !== message.role) this.#pieces = new Reply(message);
    this.#pieces.add(message);
    this.#said = undefined;
    this.#report({ message });
    if (this.#isAnnounced) return this.#sighting(false);
    return { ...this.replied(), isOutcome: false, isPiece: true };
  }

  #hear({ state, message }: TaskStatus): void {
    const isAnswer = !this.keepsProgressApart && isActive(state) && message?.role === 'ROLE_AGENT';
    if (isAnswer) this.#said = message;
  }

  #takeSnapshot({ artifacts = [], ...task }: Task): Sighting {
    const before = this.#isAnnounced ? this.#task : undefined;
    const isBehind = before && isTerminal(before.status.state) && !isTerminal(task.status.state);
    if (isBehind) return { ...this.#sighting(false), isSnapshot: true };

    const isStale = this.#isAnswered(task.status);
    if (!isStale) this.#answered = undefined;
    const status: TaskStatus = isStale ? { state: 'TASK_STATE_SUBMITTED' } : task.status;
    const contextId = task.contextId || (this.#task?.contextId ?? '');
    this.#task = { ...this.#task, ...task, contextId, status };
    const last = task.history?.at(-1);
    if (last?.role === 'ROLE_AGENT') {
      this.#said = undefined;
      // A history may keep each piece as a message of its own.
      if (!this.#pieces?.endsWith(last)) this.#pieces = undefined;
    }
    this.#hear(status);
    this.#announce(this.#task);
    for (const artifact of artifacts) this.#catchUp(artifact);
    if (!before || !same(keyOf(before.status), keyOf(status))) {
      this.#report({ statusUpdate: { ...this.#ids(), status } });
    }
    return { ...this.#sighting(true), isSnapshot: true };
  }

  #isAnswered({ state, timestamp, message }: TaskStatus): boolean {
    const answered = this.#answered;
    if (state !== answered?.state || timestamp !== answered.timestamp) return false;
    // A peer may take the question out of the status once it is answered.
    return (!message || same(message, answered.message)) && ++this.#timesDoubted <= MAX_DOUBTS;
  }

  #announce(task: Omit<Task, 'artifacts'>): void {
    if (this.#isAnnounced) return;
    this.#isAnnounced = true;
    this.#report({ task: { ...task } });
  }

  #catchUp(artifact: Artifact): void {
    const known = this.#artifacts.get(artifact.artifactId);
    const added = known && additionTo(known.parts, artifact.parts);
    this.#keep(artifact);
    if (added?.length === 0) return;
    const news = { ...artifact, parts: added ?? artifact.parts };
    this.#report({ artifactUpdate: { ...this.#ids(), artifact: news, append: Boolean(added) } });
  }

  #takeChunk(update: TaskArtifactUpdate): void {
    const { artifact, append } = update;
    const known = append ? this.#artifacts.get(artifact.artifactId) : undefined;
    if (known) appendChunk(known, artifact);
    else this.#keep(artifact);
    this.#report({ artifactUpdate: { ...update, append: Boolean(known) } });
  }

  /** A copy, since chunks are added to it after the original has been reported. */
  #keep(artifact: Artifact): void {
    this.#artifacts.set(artifact.artifactId, copyArtifact(artifact));
  }

  #ids(): { taskId: string; contextId: string } {
    return { taskId: this.#task?.id ?? '', contextId: this.#task?.contextId ?? '' };
  }

  #stopsAt({ state, message }: TaskStatus): boolean {
    if (!isPaused(state)) return isTerminal(state);
    if (this.waitThrough === 'approvals') return roleAskedBy(message?.parts) === undefined;
    return this.waitThrough === undefined;
  }

  #sighting(tellsStatus: boolean): Sighting {
    const { id: taskId, contextId, status } = this.#task ?? {};
    const state = status?.state;
    const hasStopped = status !== undefined && this.#stopsAt(status);
    return {
      taskId,
      contextId: contextId || undefined,
      state,
      isOutcome: tellsStatus && hasStopped,
    };
  }
}
