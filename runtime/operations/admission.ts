import { hash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';
import { isTerminal, type SendMessageRequest, stateName } from '../../machines/protocol/a2a.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { propertyOf, quote } from '../../machines/protocol/errors.js';
import { OUTFITTER_URI } from '../../machines/protocol/lineage.js';
import {
  invalidParams,
  ProtocolError,
  type Reason,
  taskNotFound,
} from '../../machines/protocol/protocol-error.js';
import type { Note } from '../../machines/task-terms.js';
import type { Commit, Receipt, TurnInput } from '../../storage/records.js';
import { checkBudget } from '../budget.js';
import { behalfIn } from '../extensions/on-behalf.js';
import { claimedLineage, lineageMetadata } from '../extensions/outfitter.js';
import { Lanes } from '../lanes.js';
import { weightOfTask } from '../memory/weight.js';
import type { Delivery } from '../tasks/live-task.js';
import { type LiveTasks, notStored } from '../tasks/live-tasks.js';
import { withImpliedTask } from './implied-task.js';
import { checkMessage } from './message-checks.js';
import type { Caller } from './caller.js';
import type { PushConfigs } from '../push/configs.js';
import { eventThatAsked, questionChanged, questionNamedBy } from './questions.js';
import { inRoom, recordOf } from './reading.js';
import { MAX_ID_LENGTH } from './requests.js';
import { demandRole, notYoursToAnswer } from './roles.js';
import { heirOf, inheritanceOf } from '../steps/inheritance.js';
import type { Services } from '../services/services.js';
import type { TaskIdentity } from '../turn/turn-draft.js';

export interface Admitted {
  taskId: string;
  /** The `submitted` event that the message caused. A resend causes none. */
  event?: number;
}

type MessageDelivery = Delivery & { command: { type: 'message' } };

const RIVAL_REFUSALS: Reason[] = [
  'NOT_ACCEPTING_WORK',
  'UNSUPPORTED_OPERATION',
  'QUESTION_CHANGED',
];

/** Of what the agent is asked, not of how the answer is delivered: a retry may change that. */
function digestOf({ message, metadata = {} }: SendMessageRequest): string {
  return hash('sha256', stringify([message, metadata]), 'base64url');
}

/** Decides what a message is: a resend, a new task, or the next turn of a paused one. */
export class Admission {
  readonly #services: Services;
  readonly #tasks: LiveTasks;
  readonly #pushConfigs: PushConfigs;
  readonly #sameMessage = new Lanes(1);

  constructor(services: Services, tasks: LiveTasks, pushConfigs: PushConfigs) {
    this.#services = services;
    this.#tasks = tasks;
    this.#pushConfigs = pushConfigs;
  }

  /** Resolves once the message is synced, now or by an earlier send. */
  async admit(caller: Caller, request: SendMessageRequest): Promise<Admitted> {
    if (!this.#services.limits.dedupe) return this.#take(caller, request, undefined);
    const { principal } = caller;
    const { messageId } = request.message;
    const digest = digestOf(request);
    // Copies that arrive together go one by one, so each finds the receipt of the first.
    return this.#sameMessage.run(JSON.stringify([principal, messageId]), async () => {
      let receipt = await this.#receiptOf(principal, messageId);
      try {
        if (!receipt) return await this.#take(caller, request, { messageId, digest });
      } catch (error) {
        // A copy at another replica may be what made the task, or took the pause.
        const mayBeRival = error instanceof ProtocolError && RIVAL_REFUSALS.includes(error.reason);
        if (mayBeRival) receipt = await this.#receiptOf(principal, messageId);
        if (!receipt) throw error;
      }
      if (receipt.digest !== digest) {
        throw new ProtocolError(
          'DUPLICATE_MESSAGE_ID',
          `message.messageId ${quote(messageId)} was already used for a different message`,
          { field: 'message.messageId' },
        );
      }
      if (receipt.isOrphan) throw taskNotFound(receipt.taskId);
      return { taskId: receipt.taskId };
    });
  }

  async #receiptOf(principal: string, messageId: string): Promise<Receipt | undefined> {
    const { store, clock, limits, log, secrets } = this.#services;
    const receipt = await store.tasks.receipt(principal, messageId);
    if (!receipt?.isOrphan) return receipt;
    // Its window may have closed since the last sweep.
    await store.upkeep
      .forgetReceipts(clock.now() - limits.dedupeWindowMs)
      .catch((cause: unknown) => {
        log.error({ stack: secrets.stackOf(cause) }, 'could not forget receipts');
        throw notStored();
      });
    return store.tasks.receipt(principal, messageId);
  }

  async #take(
    caller: Caller,
    sent: SendMessageRequest,
    receipt: Commit['receipt'],
  ): Promise<Admitted> {
    const { store, agent, newId } = this.#services;
    const { principal } = caller;
    if (!caller.actor) demandRole(caller, agent.requireRole, 'this agent');
    if (sent.message.metadata?.[KEEP_STEPS_URI] !== undefined) {
      return this.#retry(caller, sent, receipt);
    }
    checkMessage(this.#services, sent, extensionsOf(caller, sent));
    // An operator says which task they mean, and may not have seen the one that would be implied.
    const request = caller.actor ? sent : await withImpliedTask(this.#services, principal, sent);
    const { taskId, contextId } = request.message;
    const question = questionNamedBy(request.message);
    if (taskId === undefined) {
      await checkBudget(this.#services, caller);
      const identity = { principal, taskId: newId(), contextId: contextId ?? newId() };
      await this.#deliver(caller, request, identity, receipt, (delivery) =>
        this.#tasks.create(identity, delivery),
      );
      return { taskId: identity.taskId, event: 1 };
    }

    const record = await recordOf(store, principal, taskId);
    if (contextId !== undefined && contextId !== record.contextId) {
      throw invalidParams('message.contextId', `is not the context of task ${taskId}`);
    }
    const answers =
      question === undefined ? undefined : await eventThatAsked(store, record, question);
    const event = await this.#deliver(caller, request, record, receipt, ({ command, turn }) =>
      this.#tasks.command(taskId, { command: { ...command, answers }, turn }),
    );
    if (event !== undefined) return { taskId, event };
    const latest = await recordOf(store, principal, taskId);
    const { approver } = latest;
    if (approver !== undefined) throw notYoursToAnswer(taskId, approver);
    if (question !== undefined) throw questionChanged(latest);
    const { state } = latest;
    const advice = isTerminal(state) ? 'start a new task in its context' : 'wait until it asks';
    throw new ProtocolError(
      'UNSUPPORTED_OPERATION',
      `task ${taskId} is ${stateName(state)} and takes no message; ${advice}`,
      { taskId },
    );
  }

  /** A new attempt at a failed task, which keeps its finished steps. There can be only one. */
  #retry(
    caller: Caller,
    request: SendMessageRequest,
    receipt: Commit['receipt'],
  ): Promise<Admitted> {
    const { store, agent, newId } = this.#services;
    const { principal } = caller;
    const failedId = propertyOf(request.message.metadata?.[KEEP_STEPS_URI], 'taskId');
    if (typeof failedId !== 'string' || request.message.taskId !== undefined) {
      const field = `message.metadata.${KEEP_STEPS_URI}.taskId`;
      throw invalidParams(field, 'must name the failed task, and message.taskId none');
    }
    // Longer than any id that a caller may choose.
    const claim = { messageId: failedId.padEnd(MAX_ID_LENGTH + 1), digest: KEEP_STEPS_URI };
    return this.#sameMessage.run(JSON.stringify([principal, claim.messageId]), async () => {
      const failed = await recordOf(store, principal, failedId);
      const earlier = await store.tasks.receipt(principal, claim.messageId);
      if (earlier || !agent.resumable) {
        const message = earlier
          ? `task ${failedId} was already retried with its steps, as task ${earlier.taskId}`
          : 'this agent is not resumable, so it can keep no steps';
        throw new ProtocolError('UNSUPPORTED_OPERATION', message, { taskId: earlier?.taskId });
      }
      return inRoom(caller.meter, weightOfTask(failed), async () => {
        const inheritance = await inheritanceOf(store, failed);
        await checkBudget(this.#services, caller);
        const identity = { principal, taskId: newId(), contextId: failed.contextId };
        await this.#deliver(caller, request, identity, receipt, (delivery) =>
          this.#tasks.create(identity, heirOf(delivery, identity, inheritance, claim)),
        );
        return { taskId: identity.taskId, event: 1 };
      });
    });
  }

  /** A webhook that comes with the message is stored in the same commit. */
  #deliver<T>(
    caller: Caller,
    request: SendMessageRequest,
    identity: TaskIdentity,
    receipt: Commit['receipt'],
    send: (delivery: MessageDelivery) => Promise<T>,
  ): Promise<T> {
    const config = request.configuration?.taskPushNotificationConfig;
    if (!config) return send(deliveryOf(caller, request, identity, { receipt }));
    return this.#pushConfigs.inline(caller, identity.taskId, config, (webhook) =>
      send(deliveryOf(caller, request, identity, { receipt, webhook })),
    );
  }
}

/** For a runtime that is called without a binding. */
const IN_PROCESS: NonNullable<Caller['via']> = {
  url: 'urn:a2a-troupe:local',
  protocolBinding: 'local',
  protocolVersion: '1.0',
};

function extensionsOf(caller: Caller, { message }: SendMessageRequest): string[] {
  return [...new Set([...caller.extensions, ...(message.extensions ?? [])])];
}

function deliveryOf(
  caller: Caller,
  request: SendMessageRequest,
  { taskId, contextId, principal }: TaskIdentity,
  withMessage: Pick<Commit, 'receipt' | 'webhook'>,
): MessageDelivery {
  const { message: sent, metadata = {} } = request;
  // A webhook's credentials are not the agent's to see.
  const { taskPushNotificationConfig: _, ...configuration } = request.configuration ?? {};
  const extensions = extensionsOf(caller, request);
  const claimed = claimedLineage(request, principal);
  const { roles, claims, tokensPerDay, actor } = caller;
  const input: Omit<TurnInput, 'event'> = {
    request: { metadata, configuration, extensions },
    caller: actor === undefined ? { roles, claims, tokensPerDay } : undefined,
    trace: caller.trace,
  };
  const note: Note = { received: { ...sent, taskId, contextId }, by: actor };
  if (sent.taskId === undefined) {
    const {
      url: agentInterface,
      protocolBinding,
      protocolVersion,
      tenant,
    } = caller.via ?? IN_PROCESS;
    const task = {
      agentInterface,
      protocolBinding,
      protocolVersion,
      ...(tenant && { tenant }),
      taskId,
    };
    const own = { task, idempotency: { messageId: sent.messageId, scope: principal } };
    input.lineage = claimed ? { ...claimed, ...own } : own;
    note.metadata = behalfIn(sent.metadata);
    if (claimed || extensions.includes(OUTFITTER_URI))
      note.metadata = { ...note.metadata, ...lineageMetadata(input.lineage) };
  } else {
    input.claimed = claimed;
  }
  return { command: { type: 'message', note }, turn: { input, ...withMessage } };
}
