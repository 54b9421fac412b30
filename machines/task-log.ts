import {
  appendChunk,
  type Artifact,
  copyArtifact,
  isActive,
  type JsonObject,
  mergeMetadata,
  type Message,
  type StreamResponse,
  type Task,
  type TaskStatus,
} from './protocol/a2a.js';

/** A task is the fold of its log. These three shapes are part of the stored format. */
export type TaskEvent = StatusEvent | OutputEvent;
export type OutputEvent = TextEvent | ArtifactEvent;

/** Which part of a resumable turn an event came from, so that a replay can tell. No caller sees it. */
export type Source = { turn: number } & (
  | { step: string; attempt: number }
  /** The code between steps. */
  | { place: string; digest: string }
  /** It takes back what these attempts wrote. */
  | { withdraws: string[] }
);

export interface StatusEvent {
  source?: Source;
  status: TaskStatus;
  /** The caller's message that this status answers. */
  received?: Message;
  /** Who sent that message, or canceled, if it was not the task's own principal. */
  by?: string;
  /** Merged into the task's metadata, key by key. */
  metadata?: JsonObject;
}

interface Chunk {
  source?: Source;
  /** Nothing is left of the artifact. A2A cannot say that, so a stream shows it emptied. */
  isGone?: boolean;
  append?: boolean;
  lastChunk?: boolean;
}

/** A piece of a turn's result text. Appended pieces fold into a single part. */
export interface TextEvent extends Chunk {
  artifactId: string;
  text: string;
}

export interface ArtifactEvent extends Chunk {
  artifact: Artifact;
}

/** An event with its place in its task's log, counted from 1. */
export interface NumberedEvent {
  id: number;
  event: TaskEvent;
}

export interface TaskIds {
  taskId: string;
  contextId: string;
}

export const RESULT_NAME = 'result';

/** Milestones give a task its history and metadata. Progress and output, the bulk, are not. */
export function isMilestone(event: TaskEvent): boolean {
  return (
    'status' in event &&
    (event.status.state !== 'TASK_STATE_WORKING' || event.metadata !== undefined)
  );
}

export function artifactIdOf(event: OutputEvent): string {
  return 'artifact' in event ? event.artifact.artifactId : event.artifactId;
}

export function artifactOf(event: OutputEvent): Artifact {
  if ('artifact' in event) return event.artifact;
  return { artifactId: event.artifactId, name: RESULT_NAME, parts: [{ text: event.text }] };
}

export function toStreamResponse({ taskId, contextId }: TaskIds, event: TaskEvent): StreamResponse {
  if ('status' in event) {
    return { statusUpdate: { taskId, contextId, status: event.status, metadata: event.metadata } };
  }
  const { append = false, lastChunk = false } = event;
  return { artifactUpdate: { taskId, contextId, artifact: artifactOf(event), append, lastChunk } };
}

function applyOutput(artifacts: Map<string, Artifact>, event: OutputEvent): void {
  const chunk = artifactOf(event);
  if (event.isGone) return void artifacts.delete(chunk.artifactId);
  const earlier = event.append ? artifacts.get(chunk.artifactId) : undefined;
  if (earlier) appendChunk(earlier, chunk, { joinText: 'text' in event });
  else artifacts.set(chunk.artifactId, copyArtifact(chunk));
}

/** The task as these events leave it. */
export function foldTask({ taskId, contextId }: TaskIds, events: readonly NumberedEvent[]): Task {
  const task: Task = { id: taskId, contextId, status: { state: 'TASK_STATE_SUBMITTED' } };
  const artifacts = new Map<string, Artifact>();
  const history: Message[] = [];
  for (const { event } of events) {
    if (!('status' in event)) {
      applyOutput(artifacts, event);
      continue;
    }
    const { status, received, metadata } = event;
    task.status = status;
    if (received) history.push(received);
    const said = isActive(status.state) ? undefined : status.message;
    if (said && said.messageId !== history.at(-1)?.messageId) history.push(said);
    mergeMetadata(task, metadata);
  }
  if (artifacts.size > 0) task.artifacts = [...artifacts.values()];
  if (history.length > 0) task.history = history;
  return task;
}
