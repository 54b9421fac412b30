/**
 * Reads what a peer sends into A2A 1.0 JSON. One reader serves 1.0 and both spellings of 0.3,
 * because real peers mix them. It takes whatever has a plain meaning, and refuses the rest.
 */
import {
  type Artifact,
  type Json,
  type JsonObject,
  type ListTasksResponse,
  type Message,
  type Part,
  type StreamResponse,
  type Task,
  TASK_STATES,
  type TaskState,
  type TaskStatus,
} from '../../machines/protocol/a2a.js';
import { isObject, snakeCase } from '../../runtime/json.js';
import { WRAPPED } from '../bindings/legacy/requests.js';
import { unusable } from './setbacks.js';

type Fields = Record<string, unknown>;

function refuse(problem: string): never {
  throw unusable(`the agent's answer is not A2A: ${problem}`);
}

function objectOf(value: unknown, what: string): Fields {
  return isObject(value) ? value : refuse(`${what} is not an object`);
}

/** The first of these fields that is set, in either spelling. */
function field(from: Fields, ...names: string[]): unknown {
  return names.reduce<unknown>((v, name) => v ?? from[name] ?? from[snakeCase(name)], undefined);
}

function word(from: Fields, ...names: string[]): string | undefined {
  const value = field(from, ...names);
  if (typeof value === 'number') return String(value);
  return typeof value === 'string' && value !== '' ? value : undefined;
}

function list<T>(value: unknown, read: (item: unknown, index: number) => T): T[] | undefined {
  if (value === undefined || value === null) return undefined;
  const items = [value].flat();
  return items.length > 0 ? items.map(read) : undefined;
}

const metadataOf = ({ metadata }: Fields): JsonObject | undefined =>
  isObject(metadata) ? (metadata as JsonObject) : undefined;

function withoutUnset<T extends object>(value: T): T {
  return Object.fromEntries(Object.entries(value).filter(([, item]) => item !== undefined)) as T;
}

const STATES_BY_NUMBER = [
  'UNSPECIFIED',
  'SUBMITTED',
  'WORKING',
  'COMPLETED',
  'FAILED',
  'CANCELED',
  'INPUT_REQUIRED',
  'REJECTED',
  'AUTH_REQUIRED',
];

/** Reads `completed`, `input-required` and `TASK_STATE_CANCELLED` alike. */
export function stateOf(given: unknown): TaskState | undefined {
  const spelled = typeof given === 'number' ? STATES_BY_NUMBER[given] : given;
  if (typeof spelled !== 'string') return undefined;
  const name = spelled.toUpperCase().replaceAll('-', '_').replace('CANCELLED', 'CANCELED');
  return TASK_STATES.find((state) => state === name || state === `TASK_STATE_${name}`);
}

export class AnswerReader {
  /** 0.3 over HTTP+JSON nests a data part's value in a second `data`. */
  readonly #nestsData: boolean;

  constructor(nestsData: boolean) {
    this.#nestsData = nestsData;
  }

  /** The answer to a send, or one event of a stream. Nothing if it is no such thing. */
  response(value: unknown, knownTaskId?: string): StreamResponse | undefined {
    if (!isObject(value)) return undefined;
    const wrapped = field(value, 'task', 'statusUpdate', 'artifactUpdate', 'message', 'msg');
    const item = isObject(wrapped) && !value.status ? wrapped : value;
    if (field(item, 'parts', 'content', 'role')) return { message: this.#message(item) };
    const isUpdate = item.kind === 'status-update' || item === field(value, 'statusUpdate');
    if (item === value.task || (item.status && !isUpdate && word(item, 'id'))) {
      return { task: this.task(item) };
    }
    if (!item.status && !item.artifact) return undefined;
    const about = {
      taskId: word(item, 'taskId', 'id') ?? knownTaskId ?? refuse('an update has no task id'),
      contextId: word(item, 'contextId') ?? '',
      metadata: metadataOf(item),
    };
    if (item.status) {
      return { statusUpdate: withoutUnset({ ...about, status: this.#status(item.status) }) };
    }
    const [append, lastChunk] = [item.append === true, field(item, 'lastChunk') === true];
    const artifact = this.#artifact(item.artifact, 0);
    return { artifactUpdate: withoutUnset({ ...about, artifact, append, lastChunk }) };
  }

  task(value: unknown): Task {
    const outer = objectOf(value, 'the task');
    const task = isObject(outer.task) ? outer.task : outer;
    return withoutUnset({
      id: word(task, 'id', 'taskId') ?? refuse('the task has no id'),
      contextId: word(task, 'contextId') ?? '',
      status: this.#status(task.status ?? refuse('the task has no status')),
      artifacts: list(task.artifacts, (item, index) => this.#artifact(item, index)),
      history: list(task.history, (item) => this.#message(item)),
      metadata: metadataOf(task),
    });
  }

  page(value: unknown): ListTasksResponse {
    const page = Array.isArray(value) ? { tasks: value } : objectOf(value, 'the list of tasks');
    // ProtoJSON writes an empty page as `{}`. Other fields alone may well tell of an error.
    const isPage = field(page, 'nextPageToken', 'pageSize', 'totalSize') !== undefined;
    if (!('tasks' in page) && !isPage && Object.keys(page).length > 0) {
      refuse('it holds no list of tasks');
    }
    const tasks = list(page.tasks, (item) => this.task(item)) ?? [];
    return {
      tasks,
      nextPageToken: word(page, 'nextPageToken') ?? '',
      pageSize: Number(field(page, 'pageSize')) || tasks.length,
      totalSize: Number(field(page, 'totalSize')) || tasks.length,
    };
  }

  #status(value: unknown): TaskStatus {
    const status = typeof value === 'string' ? { state: value } : objectOf(value, 'the status');
    const message = field(status, 'message', 'update') ?? undefined;
    return withoutUnset({
      // A state that we do not know is neither a pause nor an end, and is passed off as no other.
      state: stateOf(status.state) ?? ('TASK_STATE_UNSPECIFIED' as TaskState),
      message: message === undefined ? undefined : this.#message(message),
      timestamp: word(status, 'timestamp'),
    });
  }

  #message(value: unknown): Message {
    const message = typeof value === 'string' ? { parts: value } : objectOf(value, 'a message');
    const isUsers = /^(1|(role_)?user)$/i.test(word(message, 'role') ?? '');
    return withoutUnset<Message>({
      messageId: word(message, 'messageId') ?? '',
      role: isUsers ? 'ROLE_USER' : 'ROLE_AGENT',
      parts: this.#parts(field(message, 'parts', 'content')),
      taskId: word(message, 'taskId'),
      contextId: word(message, 'contextId'),
      metadata: metadataOf(message),
      extensions: list(message.extensions, String),
      referenceTaskIds: list(field(message, 'referenceTaskIds'), String),
    });
  }

  #artifact(value: unknown, index: number): Artifact {
    const artifact = objectOf(value, 'an artifact');
    return withoutUnset({
      artifactId: word(artifact, 'artifactId', 'id', 'name') ?? `artifact-${index}`,
      name: word(artifact, 'name'),
      description: word(artifact, 'description'),
      parts: this.#parts(artifact.parts),
      metadata: metadataOf(artifact),
      extensions: list(artifact.extensions, String),
    });
  }

  #parts(value: unknown): Part[] {
    return list(value, (item) => this.#part(item)) ?? [];
  }

  #part(value: unknown): Part {
    if (typeof value === 'string') return { text: value };
    const part = objectOf(value, 'a part');
    const file = isObject(part.file) ? part.file : part;
    const { [WRAPPED]: isWrapped, ...metadata } = metadataOf(part) ?? {};
    return withoutUnset({
      ...this.#content(part, file, isWrapped === true),
      filename: word(file, 'filename', 'name'),
      mediaType: word(file, 'mediaType', 'mimeType'),
      metadata: Object.keys(metadata).length > 0 ? metadata : undefined,
    });
  }

  #content(part: Fields, file: Fields, isWrapped: boolean): Part {
    const { text, data } = part;
    if (typeof text === 'string' && text !== '') return { text };
    const raw = field(file, 'raw', 'bytes', 'fileWithBytes');
    const url = word(file, 'url', 'uri', 'fileWithUri');
    if (url !== undefined) return { url };
    if (typeof raw === 'string') return { raw };
    if (data !== undefined && (data !== null || text !== '')) {
      const inner = this.#nestsData && !part.kind && isObject(data) ? (data.data ?? {}) : data;
      return { data: (isWrapped && isObject(inner) ? inner.value : inner) as Json };
    }
    return (text ?? '') === '' ? { text: '' } : refuse("a part's text is not a string");
  }
}
