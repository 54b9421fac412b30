/** A2A 1.0 as it travels in JSON. Every layer speaks these types; bindings translate to them. */

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export const ACTIVE_STATES = ['TASK_STATE_SUBMITTED', 'TASK_STATE_WORKING'] as const;
export const PAUSED_STATES = ['TASK_STATE_INPUT_REQUIRED', 'TASK_STATE_AUTH_REQUIRED'] as const;
const TERMINAL_STATES = [
  'TASK_STATE_COMPLETED',
  'TASK_STATE_FAILED',
  'TASK_STATE_CANCELED',
  'TASK_STATE_REJECTED',
] as const;
export const TASK_STATES = [...ACTIVE_STATES, ...PAUSED_STATES, ...TERMINAL_STATES] as const;

export type TaskState = (typeof TASK_STATES)[number];

const oneOf =
  (states: readonly TaskState[]) =>
  (state: TaskState): boolean =>
    states.includes(state);

/** The task has a turn that is queued or running. */
export const isActive = oneOf(ACTIVE_STATES);
export const isPaused = oneOf(PAUSED_STATES);
export const isTerminal = oneOf(TERMINAL_STATES);

/** `TASK_STATE_INPUT_REQUIRED` as people read it: `input_required`. */
export function stateName(state: TaskState): string {
  return state.slice('TASK_STATE_'.length).toLowerCase();
}

/** One piece of content. It holds exactly one of `text`, `raw`, `url` and `data`. */
export interface Part {
  text?: string;
  /** Bytes, in base64. */
  raw?: string;
  url?: string;
  data?: Json;
  filename?: string;
  mediaType?: string;
  metadata?: JsonObject;
}

export interface Message {
  messageId: string;
  role: 'ROLE_USER' | 'ROLE_AGENT';
  parts: Part[];
  taskId?: string;
  contextId?: string;
  metadata?: JsonObject;
  extensions?: string[];
  referenceTaskIds?: string[];
}

export interface Artifact {
  artifactId: string;
  parts: Part[];
  name?: string;
  description?: string;
  metadata?: JsonObject;
  extensions?: string[];
}

export interface TaskStatus {
  state: TaskState;
  message?: Message;
  timestamp?: string;
}

export interface Task {
  id: string;
  contextId: string;
  status: TaskStatus;
  artifacts?: Artifact[];
  history?: Message[];
  metadata?: JsonObject;
}

export interface TaskStatusUpdate {
  taskId: string;
  contextId: string;
  status: TaskStatus;
  metadata?: JsonObject;
}

export interface TaskArtifactUpdate {
  taskId: string;
  contextId: string;
  artifact: Artifact;
  append?: boolean;
  lastChunk?: boolean;
  metadata?: JsonObject;
}

export type SendMessageResponse = { task: Task } | { message: Message };

export type StreamResponse =
  SendMessageResponse | { statusUpdate: TaskStatusUpdate } | { artifactUpdate: TaskArtifactUpdate };

export interface SendMessageConfiguration {
  acceptedOutputModes?: string[];
  historyLength?: number;
  returnImmediately?: boolean;
  taskPushNotificationConfig?: JsonObject;
}

export interface SendMessageRequest {
  message: Message;
  configuration?: SendMessageConfiguration;
  metadata?: JsonObject;
}

export interface TaskIdRequest {
  id: string;
}

export interface GetTaskRequest extends TaskIdRequest {
  historyLength?: number;
}

export interface ListTasksRequest {
  contextId?: string;
  status?: TaskState;
  statusTimestampAfter?: string;
  pageSize?: number;
  pageToken?: string;
  historyLength?: number;
  includeArtifacts?: boolean;
}

export interface ListTasksResponse {
  tasks: Task[];
  nextPageToken: string;
  pageSize: number;
  totalSize: number;
}

export interface PushConfig {
  id?: string;
  taskId?: string;
  url: string;
  token?: string;
  authentication?: { scheme: string; credentials?: string };
}

export interface PushConfigIdRequest {
  taskId: string;
  id: string;
}

export interface ListPushConfigsRequest {
  taskId: string;
  pageSize?: number;
  pageToken?: string;
}

export interface ListPushConfigsResponse {
  configs: PushConfig[];
  nextPageToken: string;
}

/** The text parts, joined by newlines. */
export function textOf(parts: readonly Part[]): string {
  return parts.flatMap((part) => part.text ?? []).join('\n');
}

/** With `joinText`, text at the start of `more` goes on in the last part, if that is text too. */
export function appendParts(parts: Part[], more: Part[], { joinText = false } = {}): void {
  for (const [index, part] of more.entries()) {
    const last = joinText && index === 0 ? parts.at(-1) : undefined;
    if (last?.text !== undefined && part.text !== undefined) {
      parts[parts.length - 1] = { ...last, text: last.text + part.text };
    } else {
      parts.push(part);
    }
  }
}

/** In place, so that it costs what it adds. `Object.assign` would obey a key named `__proto__`. */
export function mergeMetadata(into: { metadata?: JsonObject }, more: JsonObject | undefined): void {
  if (more) Object.defineProperties((into.metadata ??= {}), Object.getOwnPropertyDescriptors(more));
}

/** One that chunks can be added to. */
export function copyArtifact(artifact: Artifact): Artifact {
  const { parts, metadata } = artifact;
  return { ...artifact, parts: [...parts], ...(metadata && { metadata: { ...metadata } }) };
}

/** Adds a chunk to the end of `artifact`, and leaves the chunk as it was. */
export function appendChunk(artifact: Artifact, chunk: Artifact, { joinText = false } = {}): void {
  const { parts, metadata, ...fields } = chunk;
  Object.assign(artifact, fields);
  mergeMetadata(artifact, metadata);
  appendParts(artifact.parts, parts, { joinText });
}
