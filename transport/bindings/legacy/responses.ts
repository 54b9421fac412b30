/** A2A 1.0 objects as 0.3 spells them. */
import {
  type Artifact,
  isTerminal,
  type Message,
  type Part,
  stateName,
  type StreamResponse,
  type Task,
  type TaskState,
  type TaskStatus,
} from '../../../machines/protocol/a2a.js';
import { isObject } from '../../../runtime/json.js';
import { WRAPPED } from './requests.js';

export function legacyPart({ text, raw, url, data, filename, mediaType, metadata }: Part): object {
  if (text !== undefined) return { kind: 'text', text, metadata };
  if (isObject(data)) return { kind: 'data', data, metadata };
  if (data !== undefined) {
    return { kind: 'data', data: { value: data }, metadata: { ...metadata, [WRAPPED]: true } };
  }
  const file = { bytes: raw, uri: url, name: filename, mimeType: mediaType };
  return { kind: 'file', file, metadata };
}

function legacyMessage(message: Message): object {
  const role = message.role === 'ROLE_USER' ? 'user' : 'agent';
  return { kind: 'message', ...message, role, parts: message.parts.map(legacyPart) };
}

function legacyArtifact(artifact: Artifact): object {
  return { ...artifact, parts: artifact.parts.map(legacyPart) };
}

function legacyStatus({ state, message, timestamp }: TaskStatus): object {
  const name = stateName(state).replace('_', '-');
  return { state: name, message: message && legacyMessage(message), timestamp };
}

export function legacyTask(task: Task): object {
  return {
    kind: 'task',
    ...task,
    status: legacyStatus(task.status),
    artifacts: task.artifacts?.map(legacyArtifact),
    history: task.history?.map(legacyMessage),
  };
}

/** 0.3 marks the status that closes its stream as `final`. */
export function legacyEvent(
  response: StreamResponse,
  closesAt: (state: TaskState) => boolean = isTerminal,
): object {
  if ('task' in response) return legacyTask(response.task);
  if ('message' in response) return legacyMessage(response.message);
  if ('artifactUpdate' in response) {
    const { artifactUpdate: update } = response;
    return { kind: 'artifact-update', ...update, artifact: legacyArtifact(update.artifact) };
  }
  const { statusUpdate: update } = response;
  const final = closesAt(update.status.state);
  return { kind: 'status-update', ...update, status: legacyStatus(update.status), final };
}

export interface ShownPushConfig {
  taskId: string;
  id: string;
  url: string;
  authentication?: { scheme: string };
}

export function legacyPushConfig({ taskId, id, url, authentication }: ShownPushConfig): object {
  const schemes = authentication && { schemes: [authentication.scheme] };
  return { taskId, pushNotificationConfig: { id, url, authentication: schemes } };
}
