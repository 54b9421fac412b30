import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import type {
  Artifact,
  Json,
  JsonObject,
  ListTasksRequest,
  ListTasksResponse,
  Message,
  Part,
  SendMessageResponse,
  StreamResponse,
  Task,
  TaskState,
} from '../../machines/protocol/a2a.js';
import type { AgentCard } from '../../machines/protocol/agent-card.js';
import type {
  ApprovalAnswer,
  ListApprovalsRequest,
  ListApprovalsResponse,
} from '../../machines/protocol/approvals.js';
import type { WaitThrough } from '../../machines/client-view.js';
import type { Lineage, OwnLineage } from '../../machines/protocol/lineage.js';
import type { Content } from '../../runtime/agent.js';
import type { EraseRequest, EraseResponse } from '../../runtime/operations/own-data.js';
import type { UsageReport } from '../../runtime/operations/usage.js';
import type { UsageQuery } from '../../storage/usage.js';

/** An agent somewhere else. Nothing is fetched until the first call. */
export interface Remote {
  /** Sends a message, at most once unless `resend` is on, and waits until the task has completed. */
  invoke<S extends Schema | undefined = undefined>(
    content: Content,
    options?: InvokeOptions<S>,
  ): Promise<ResultOf<S>>;
  /** `invoke`, for a result that fits a JSON Schema or a Standard Schema such as Zod's. */
  produce<S extends Schema>(
    content: Content,
    schema: S,
    options?: InvokeOptions,
  ): Promise<ResultOf<S>>;
  /** Answers a task that waits for input or authorization, and waits again. */
  continueTask<S extends Schema | undefined = undefined>(
    taskId: string,
    content: Content,
    options?: InvokeOptions<S>,
  ): Promise<ResultOf<S>>;
  /** Waits for a task that was started earlier, by any process. It sends no message. */
  watchTask<S extends Schema | undefined = undefined>(
    taskId: string,
    options?: WatchOptions<S>,
  ): Promise<ResultOf<S>>;
  /** Starts a new task from the first message of one that is no longer running. */
  retryTask<S extends Schema | undefined = undefined>(
    taskId: string,
    options?: RetryOptions<S>,
  ): Promise<ResultOf<S>>;
  /** Sends a message and returns the agent's first answer, without waiting for the work. */
  startTask(
    content: Content,
    options?: InvokeOptions<Schema | undefined>,
  ): Promise<SendMessageResponse>;

  getTask(taskId: string, options?: CallOptions & { historyLength?: number }): Promise<Task>;
  cancelTask(taskId: string, options?: CallOptions): Promise<Task>;
  /** Has a Troupe server erase this caller's data, or with the role `admin` anyone's. It asks nobody. */
  erase(request: EraseRequest, options?: CallOptions): Promise<EraseResponse>;
  /** The tokens that this caller has used on a Troupe server, or with the role `admin` everyone. */
  listUsage(query?: UsageQuery, options?: CallOptions): Promise<UsageReport>;
  /** One page of this caller's tasks. */
  listTasks(filter?: ListTasksRequest, options?: CallOptions): Promise<ListTasksResponse>;
  /** The Agent Card as A2A 1.0 has it; with `extended`, the one for authenticated callers. */
  getCard(options?: CallOptions & { extended?: boolean }): Promise<AgentCard>;

  /** One page of the questions that others' tasks have for this caller's roles. */
  listApprovals(page?: ListApprovalsRequest, options?: CallOptions): Promise<ListApprovalsResponse>;
  /** Says yes to one of them. It fails with `QUESTION_CHANGED` if that one is no longer open. */
  approve(id: string, options?: VerdictOptions): Promise<ApprovalAnswer>;
  deny(id: string, options?: VerdictOptions): Promise<ApprovalAnswer>;
  /** The same, for a question that wants more than a yes or a no. */
  answerApproval(id: string, content: Content, options?: CallOptions): Promise<ApprovalAnswer>;

  /** Messages that share a context. Give it the ids of an earlier one to carry that on. */
  conversation(ids?: ConversationIds): Conversation;
  /** Ends the waiting of every call and closes the connections. No task is canceled. */
  close(): Promise<void>;
}

export interface CallOptions {
  /** Ends the waiting, never the remote task. */
  signal?: AbortSignal;
  /** In place of `taskTimeoutMs`, for this call. */
  timeoutMs?: number;
}

export interface VerdictOptions extends CallOptions {
  /** It goes in the task's history, where the one who asked can read it. */
  reason?: string;
}

export interface WatchOptions<S extends Schema | undefined = undefined> extends CallOptions {
  onEvent?: (event: CallEvent) => unknown;
  /** What the result's `data` must fit. */
  schema?: S;
  /** Goes on waiting while the task waits for a role (`approvals`), or at any pause (`pauses`). */
  waitThrough?: WaitThrough;
}

export interface InvokeOptions<S extends Schema | undefined = undefined> extends WatchOptions<S> {
  contextId?: string;
  /** The paused task that the message answers. */
  taskId?: string;
  /** The question that it answers. If another is asked by then, Troupe refuses: `QUESTION_CHANGED`. */
  questionId?: string;
  /** For a deliberate retry of an ambiguous send. By default, a new one. */
  messageId?: string;
  /** The turn that makes this call. Its ticket run and policy digest are passed on. */
  parent?: { readonly lineage: OwnLineage };
  /** Fields of outfitter-task/v1. They win over what `parent` gives. */
  lineage?: Omit<Lineage, 'task' | 'idempotency'>;
  /** The message's metadata. */
  metadata?: JsonObject;
  /** The URIs of further extensions that this message uses. */
  extensions?: string[];
  referenceTaskIds?: string[];
  acceptedOutputModes?: string[];
}

export interface RetryOptions<S extends Schema | undefined = undefined> extends InvokeOptions<S> {
  /** Goes on from the finished steps of a failed task. The agent must be resumable. */
  keepSteps?: boolean;
}

/** A JSON Schema, or a Standard Schema that can be written as one. */
export type Schema = (StandardSchemaV1 & StandardJSONSchemaV1) | object;

export type ResultOf<S> = [S] extends [undefined]
  ? Result
  : Omit<Result, 'data'> & {
      data: S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : Json;
    };

/** A completed task, or a direct reply. */
export interface Result {
  /** The artifacts' text, one after another on lines of their own; else the agent's message. */
  text: string;
  /** The structured result, or else the first data part. */
  data?: Json;
  /** Every part of the artifacts; without any, those of the agent's message. */
  parts: Part[];
  artifacts: Artifact[];
  /** Not set if the agent replied without making a task. */
  taskId?: string;
  contextId?: string;
  /** Of the message that this call sent. */
  messageId?: string;
  state: 'TASK_STATE_COMPLETED';
  task?: Task;
  /** The agent's direct reply. */
  message?: Message;
}

/** `task` comes first, as soon as the ids are known. */
export type CallEvent = {
  taskId?: string;
  contextId?: string;
  text: string;
  parts: Part[];
  /** The same event as A2A 1.0 has it. */
  response: StreamResponse;
} & (
  | { type: 'task' | 'status'; taskId: string; state: TaskState }
  | { type: 'message' }
  | {
      type: 'artifact';
      taskId: string;
      artifactId: string;
      name?: string;
      /** True: add this piece to the artifact. False: it replaces all that came before. */
      append: boolean;
      lastChunk: boolean;
    }
);

export interface ConversationIds {
  contextId?: string;
  /** The task that waits for an answer, if one does. */
  taskId?: string;
  /** What that task asked. The next message answers nothing else. */
  questionId?: string;
}

/** Holds the remote ids and nothing else, so `JSON.stringify` is all it takes to keep one. */
export interface Conversation extends Readonly<ConversationIds> {
  /** Answers the paused task if there is one, and starts a new task otherwise. */
  send<S extends Schema | undefined = undefined>(
    content: Content,
    options?: Omit<InvokeOptions<S>, keyof ConversationIds>,
  ): Promise<ResultOf<S>>;
}
