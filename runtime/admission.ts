import { hash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';
import {
  isTerminal,
  type Message,
  type Part,
  type SendMessageRequest,
  stateName,
} from '../machines/a2a.js';
import { quote } from '../machines/errors.js';
import { invalidParams, ProtocolError, taskNotFound } from '../machines/protocol-error.js';
import type { Commit, Receipt } from '../storage/store.js';
import { KeyedQueue } from './keyed-queue.js';
import type { Delivery, LiveTasks } from './live-tasks.js';
import type { Caller } from './operations.js';
import { recordOf } from './reading.js';
import type { Services } from './services.js';
import type { TaskIdentity } from './turn.js';

export interface Admitted {
  taskId: string;
  /** The `submitted` event that the message caused. A resend causes none. */
  event?: number;
}

/** Of what the agent is asked, not of how the answer is delivered: a retry may change that. */
function digestOf({ message, metadata = {} }: SendMessageRequest): string {
  return hash('sha256', stringify([message, metadata]), 'base64url');
}

function mediaTypeOf(part: Part): string {
  if (part.mediaType) return part.mediaType;
  if (part.text !== undefined) return 'text/plain';
  return part.data === undefined ? 'application/octet-stream' : 'application/json';
}

function fitsMode(mediaType: string, mode: string): boolean {
  const [given = '', wanted = ''] = [mediaType, mode].map((type) =>
    type.replace(/;.*/s, '').trim().toLowerCase(),
  );
  return [given, `${given.split('/')[0]}/*`, '*/*'].includes(wanted);
}

function countCharacters(parts: Part[]): number {
  let characters = 0;
  for (const { text = '' } of parts) {
    characters += text.replace(/[\ud800-\udbff][\udc00-\udfff]/g, ' ').length;
  }
  return characters;
}

/** Decides what a message is: a resend, a new task, or the next turn of a paused one. */
export class Admission {
  readonly #services: Services;
  readonly #tasks: LiveTasks;
  readonly #sameMessage = new KeyedQueue();

  constructor(services: Services, tasks: LiveTasks) {
    this.#services = services;
    this.#tasks = tasks;
  }

  /** Resolves once the message is synced, now or by an earlier send. */
  admit(caller: Caller, request: SendMessageRequest): Promise<Admitted> {
    if (!this.#services.limits.dedupe) return this.#take(caller, request, undefined);
    const { principal } = caller;
    const { messageId } = request.message;
    const digest = digestOf(request);
    // Copies that arrive together go one by one, so each finds the receipt of the first.
    return this.#sameMessage.run(JSON.stringify([principal, messageId]), async () => {
      const receipt = await this.#services.store.receipt(principal, messageId);
      if (!receipt || this.#hasLapsed(receipt)) {
        return this.#take(caller, request, { messageId, digest });
      }
      if (receipt.digest !== digest) {
        throw new ProtocolError(
          'DUPLICATE_MESSAGE_ID',
          `message.messageId ${quote(messageId)} was already used for a different message`,
          { field: 'message.messageId' },
        );
      }
      if (receipt.droppedAt !== undefined) throw taskNotFound(receipt.taskId);
      return { taskId: receipt.taskId };
    });
  }

  #hasLapsed({ droppedAt }: Receipt): boolean {
    const { clock, limits } = this.#services;
    return droppedAt !== undefined && droppedAt + limits.dedupeWindowMs <= clock.now();
  }

  async #take(
    caller: Caller,
    request: SendMessageRequest,
    receipt: Commit['receipt'],
  ): Promise<Admitted> {
    const { store, newId } = this.#services;
    const { principal } = caller;
    const { taskId, contextId } = request.message;
    this.#checkContent(request);
    if (taskId === undefined) {
      const identity = { principal, taskId: newId(), contextId: contextId ?? newId() };
      await this.#tasks.create(identity, deliveryOf(caller, request, identity, receipt));
      return { taskId: identity.taskId, event: 1 };
    }

    const record = await recordOf(store, principal, taskId);
    if (contextId !== undefined && contextId !== record.contextId) {
      throw invalidParams('message.contextId', `is not the context of task ${taskId}`);
    }
    const event = await this.#tasks.command(taskId, deliveryOf(caller, request, record, receipt));
    if (event !== undefined) return { taskId, event };
    const { state } = await recordOf(store, principal, taskId);
    const advice = isTerminal(state) ? 'start a new task in its context' : 'wait until it asks';
    throw new ProtocolError(
      'UNSUPPORTED_OPERATION',
      `task ${taskId} is ${stateName(state)} and takes no message; ${advice}`,
      { taskId },
    );
  }

  #checkContent({ message: { parts }, configuration }: SendMessageRequest): void {
    const { agent, limits } = this.#services;
    if (configuration?.taskPushNotificationConfig) {
      throw new ProtocolError(
        'PUSH_NOTIFICATION_NOT_SUPPORTED',
        'this agent sends no push notifications',
      );
    }
    const characters = countCharacters(parts);
    if (characters > limits.maxInputChars) {
      const limit = `--max-input-chars (${limits.maxInputChars})`;
      throw invalidParams('message.parts', `hold ${characters} characters of text, over ${limit}`);
    }
    const modes = agent.inputModes;
    if (!modes?.length) return;
    for (const [index, type] of parts.map(mediaTypeOf).entries()) {
      if (modes.some((mode) => fitsMode(type, mode))) continue;
      const field = `message.parts[${index}].mediaType`;
      const message = `${field} is ${quote(type)}; this agent takes ${modes.join(', ')}`;
      throw new ProtocolError('CONTENT_TYPE_NOT_SUPPORTED', message, { field });
    }
  }
}

function deliveryOf(
  caller: Caller,
  { message: sent, metadata = {}, configuration = {} }: SendMessageRequest,
  { taskId, contextId }: TaskIdentity,
  receipt: Commit['receipt'],
): Delivery {
  const message: Message = { ...sent, taskId, contextId };
  const extensions = [...new Set([...caller.extensions, ...(sent.extensions ?? [])])];
  return {
    command: { type: 'message', note: { received: message } },
    call: { message, request: { metadata, configuration, extensions } },
    receipt,
  };
}
