/** What the holder of a role can do about the tasks of others: see their questions, and answer. */
import { type Message, textOf } from '../../machines/protocol/a2a.js';
import {
  type AnswerApprovalRequest,
  type Approval,
  type ApprovalAnswer,
  type ListApprovalsRequest,
  type ListApprovalsResponse,
  roleAskedBy,
  withoutRole,
} from '../../machines/protocol/approvals.js';
import { quote } from '../../machines/protocol/errors.js';
import { APPROVER_URI } from '../../machines/protocol/extensions.js';
import { invalidParams, ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { NumberedEvent } from '../../machines/task-log.js';
import type { TaskPosition, TaskRecord } from '../../storage/records.js';
import { asksForApproval, verdictOf } from '../agents/subagents/approval.js';
import { isOnBehalfOf } from '../extensions/on-behalf.js';
import { jsonBytes } from '../json.js';
import type { Services } from '../services/services.js';
import type { Delivery } from '../tasks/live-task.js';
import type { LiveTasks } from '../tasks/live-tasks.js';
import type { Caller } from './caller.js';
import { DEFAULT_PAGE_SIZE, pageToken, positionOf } from './listing.js';
import { checkContent } from './message-checks.js';
import { holds, notYoursToAnswer } from './roles.js';

/** A page ends early once it holds this much. */
const MAX_PAGE_BYTES = 1024 * 1024;

/** A question for a role, open or not. */
interface Question {
  record: TaskRecord;
  /** The number of the event that asked it. */
  event: number;
  role: string;
  parts: Message['parts'];
  /** The message that the task took for its answer. */
  answer?: Message;
}

const messageIn = ({ event }: NumberedEvent): Message | undefined =>
  'status' in event ? event.status.message : undefined;

const receivedIn = (numbered?: NumberedEvent): Message | undefined =>
  numbered && 'status' in numbered.event ? numbered.event.received : undefined;

const stampOn = (answer?: Message): ApprovalAnswer | undefined =>
  answer?.metadata?.[APPROVER_URI] as ApprovalAnswer | undefined;

const byAge = (a: TaskPosition, b: TaskPosition): number =>
  a.statusAt - b.statusAt || (a.taskId < b.taskId ? -1 : 1);

/** It says who answered, and nothing of what has become of the task. */
function noLongerOpen({ answer }: Question): ProtocolError {
  const stamp = stampOn(answer);
  const why = stamp ? `${stamp.by} answered it at ${stamp.at}` : 'it was withdrawn';
  return new ProtocolError('QUESTION_CHANGED', `this answer does not count, since ${why}`);
}

function askedForYou(role: string): ProtocolError {
  const message = `this question comes of a task of your own at another agent, so someone else who has the role ${quote(role)} must answer it`;
  return new ProtocolError('ROLE_REQUIRED', message);
}

export class Approvals {
  readonly #services: Services;
  readonly #tasks: LiveTasks;

  constructor(services: Services, tasks: LiveTasks) {
    this.#services = services;
    this.#tasks = tasks;
  }

  async list(caller: Caller, request: ListApprovalsRequest): Promise<ListApprovalsResponse> {
    const { pageSize = DEFAULT_PAGE_SIZE, pageToken: token } = request;
    const seal = { approver: caller.principal };
    const approvals: Approval[] = [];
    let last = token === undefined ? undefined : positionOf(seal, token);
    let bytes = 0;
    for await (const record of this.#waitingFor(caller, last, pageSize + 1)) {
      if (last && (approvals.length === pageSize || bytes > MAX_PAGE_BYTES)) {
        return { approvals, nextPageToken: pageToken(seal, last) };
      }
      const approval = await this.#approvalOf(record);
      if (!approval) continue;
      approvals.push(approval);
      bytes += jsonBytes(approval);
      last = record;
    }
    return { approvals, nextPageToken: '' };
  }

  /** Resolves once the answer is synced. It counts only if its question is open in that commit. */
  async answer(caller: Caller, request: AnswerApprovalRequest): Promise<ApprovalAnswer> {
    const { clock, newId, log } = this.#services;
    const { id, parts, messageId = newId() } = request;
    checkContent(this.#services, { parts });
    const question = await this.#questionFor(caller, id);
    const { record, role } = question;
    const { taskId, contextId, principal } = record;
    const approved = verdictOf(question.parts, parts);
    if (approved === undefined && asksForApproval(question.parts)) {
      throw invalidParams('parts', 'must say yes or no to a request for approval');
    }

    const at = new Date(clock.now()).toISOString();
    const stamp: ApprovalAnswer = { id, role, by: caller.principal, at };
    if (approved !== undefined) stamp.approved = approved;
    const metadata = { [APPROVER_URI]: stamp };
    const received: Message = { messageId, role: 'ROLE_USER', parts, taskId, contextId, metadata };
    const note = { received, by: stamp.by, metadata };
    const delivery: Delivery = {
      command: { type: 'message', note, answers: question.event, approver: role },
      // With no caller, so that the turn goes on with the roles of the task's own principal.
      turn: {
        input: {
          request: { metadata: {}, configuration: {}, extensions: [] },
          trace: caller.trace,
        },
      },
    };
    const isOpen = question.event === record.lastStatus;
    if (isOpen && (await this.#tasks.command(taskId, delivery)) !== undefined) {
      log.info({ taskId, principal, role, by: stamp.by, approved }, 'question answered');
      return stamp;
    }

    // The task's log is the receipt, so an approver's message ids never meet those of its principal.
    const latest = await this.#questionFor(caller, id);
    const earlier = stampOn(latest.answer);
    const isResend =
      earlier?.by === stamp.by &&
      latest.answer?.messageId === messageId &&
      earlier.approved === approved;
    if (isResend) return earlier;
    throw noLongerOpen(latest);
  }

  /** The tasks of others that wait for any of the caller's roles, the longest waiting first. */
  async *#waitingFor(
    { principal, roles }: Caller,
    from: TaskPosition | undefined,
    limit: number,
  ): AsyncGenerator<TaskRecord> {
    const { tasks } = this.#services.store;
    const query = { states: ['TASK_STATE_INPUT_REQUIRED'], order: 'oldest', limit } as const;
    for (let after = from; ;) {
      const found: TaskRecord[] = [];
      for (const approver of roles) {
        found.push(...(await tasks.list({ ...query, scope: { approver }, after })));
      }
      const head = found.sort(byAge).slice(0, limit);
      yield* head.filter((record) => record.principal !== principal);
      if (head.length < limit) return;
      after = head.at(-1);
    }
  }

  /** Nothing, if the task has been dropped since it was listed. */
  async #approvalOf({
    taskId,
    principal,
    statusAt,
    lastStatus,
  }: TaskRecord): Promise<Approval | undefined> {
    const range = { after: lastStatus - 1, through: lastStatus };
    const [last] = (await this.#services.store.tasks.events(taskId, range)) ?? [];
    const asked = last && messageIn(last);
    const role = roleAskedBy(asked?.parts);
    if (!asked || role === undefined) return undefined;
    const parts = withoutRole(asked.parts);
    const [id, askedAt] = [`${taskId}.${asked.messageId}`, new Date(statusAt).toISOString()];
    return { id, taskId, principal, role, askedAt, text: textOf(parts), parts };
  }

  /** To anyone but the task's principal and the role's holders, a question does not exist. */
  async #questionFor(caller: Caller, id: string): Promise<Question> {
    const { tasks } = this.#services.store;
    const [, taskId = '', messageId] = /^([^.]+)\.(.+)$/.exec(id) ?? [];
    const record = await tasks.get(taskId);
    const events = (record && (await tasks.outline(record))) ?? [];
    const at = events.findLastIndex((event) => messageIn(event)?.messageId === messageId);
    const [asked, next] = at === -1 ? [] : events.slice(at);
    const { parts = [] } = (asked && messageIn(asked)) ?? {};
    const role = roleAskedBy(parts);
    if (record && asked && role !== undefined) {
      if (record.principal === caller.principal) throw notYoursToAnswer(taskId, role);
      if (holds(caller, role)) {
        if (isOnBehalfOf(caller.principal, receivedIn(events[0])?.metadata))
          throw askedForYou(role);
        return { record, event: asked.id, role, parts, answer: receivedIn(next) };
      }
    }
    const message = `the question ${quote(id)} was not found among those for your roles`;
    throw new ProtocolError('TASK_NOT_FOUND', message);
  }
}
