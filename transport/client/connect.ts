import type { ListTasksResponse, SendMessageResponse, Task } from '../../machines/protocol/a2a.js';
import { Setback } from '../../machines/client.js';
import type { TaskView } from '../../machines/client-view.js';
import { A2AConfigError, messageOf, propertyOf } from '../../machines/protocol/errors.js';
import type { Content } from '../../runtime/agent.js';
import { parseListApprovals, parseListTasks } from '../../runtime/operations/requests.js';
import { checkKeys, toggle } from '../../runtime/option-kinds.js';
import { answerTo, verdictParts } from './approvals.js';
import { Caller } from './caller.js';
import { conversationWith } from './conversation.js';
import { type AnyInvokeOptions, draftOf } from './message.js';
import { clientSettingsOf, type ConnectOptions } from './options.js';
import { resultOf } from './outcome.js';
import type { Peer } from './peer.js';
import type { CallOptions, Remote, ResultOf, Schema } from './remote.js';
import { type AnyRetryOptions, retryOf } from './retry.js';
import { checkedData, type Expectation, expectationOf } from './structured.js';

const CALL_KEYS = ['signal', 'timeoutMs'];
const WATCH_KEYS = [...CALL_KEYS, 'onEvent', 'schema', 'waitThrough'];
const INVOKE_KEYS = [
  ...WATCH_KEYS,
  'contextId',
  'taskId',
  'questionId',
  'messageId',
  'parent',
  'lineage',
  'metadata',
  'extensions',
  'referenceTaskIds',
  'acceptedOutputModes',
];

function idOf(taskId: unknown): string {
  // In a URL, a dot segment would name another resource.
  if (typeof taskId === 'string' && !/^\.{0,2}$/.test(taskId)) return taskId;
  throw new A2AConfigError(`the task id must be some text, not ${JSON.stringify(taskId)}`);
}

const expect = async (schema?: Schema): Promise<Expectation | undefined> =>
  schema === undefined ? undefined : expectationOf(schema);

interface Followed {
  view: TaskView;
  messageId?: string;
  expectation?: Expectation;
}

async function send(
  caller: Caller,
  name: string,
  content: Content,
  options: AnyInvokeOptions,
): Promise<Followed> {
  checkKeys(`${name} option`, options, INVOKE_KEYS);
  const draft = draftOf(content, options);
  const { taskId, messageId } = draft.message;
  const expectation = await expect(options.schema);
  const goal = name === 'startTask' ? 'start' : 'send';
  const view = await caller.run({ name, goal, taskId, draft, expectation }, options);
  return { view, messageId, expectation };
}

async function finish<S>(caller: Caller, followed: Followed): Promise<ResultOf<S>> {
  const result = resultOf(followed.view, followed.messageId, caller.http.redact);
  const { expectation } = followed;
  const data = expectation ? await checkedData(expectation, result.artifacts, result) : result.data;
  return { ...result, data } as ResultOf<S>;
}

/** A call that is safe to repeat. */
async function ask<T>(
  caller: Caller,
  about: { name: string; taskId?: string },
  options: CallOptions,
  read: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  checkKeys(`${about.name} option`, options, CALL_KEYS);
  let answer!: T;
  const request = async (signal: AbortSignal): Promise<void> => {
    answer = await read(signal);
  };
  await caller.run({ ...about, goal: 'request', request }, options);
  return answer;
}

/** A cancel whose first answer was lost finds the task canceled, which some peers call an error. */
async function cancel(peer: Peer, id: string, signal: AbortSignal): Promise<Task> {
  try {
    return await peer.cancelTask(id, signal);
  } catch (error) {
    const reason = error instanceof Setback && propertyOf(error.error, 'reason');
    const task = reason === 'TASK_NOT_CANCELABLE' ? await peer.getTask({ id }, signal) : undefined;
    if (task?.status.state === 'TASK_STATE_CANCELED') return task;
    throw error;
  }
}

function filterOf<T>(filter: T, parse: (given: unknown) => T): T {
  try {
    return parse(filter);
  } catch (error) {
    throw new A2AConfigError(`the filter cannot be used: ${messageOf(error)}`);
  }
}

/** The content and options that retry a task, for `invoke` or `startTask`. */
export async function planRetry(
  caller: Caller,
  id: string,
  options: AnyRetryOptions,
): Promise<[Content, AnyInvokeOptions]> {
  checkKeys('retryTask option', options, [...INVOKE_KEYS, 'keepSteps']);
  const { signal, timeoutMs, keepSteps = false } = options;
  if (!toggle.accepts(keepSteps)) throw new A2AConfigError(`keepSteps must be ${toggle.expects}`);
  const about = { name: 'getTask', taskId: idOf(id) };
  return ask(caller, about, { signal, timeoutMs }, async (reading) => {
    const peer = await caller.discovery.peer(reading);
    return retryOf(await peer.getTask({ id }, reading), peer, options, caller.sentLineage.of(id));
  });
}

export function remoteOf(caller: Caller): Remote {
  const { discovery } = caller;
  const complete = async <S>(
    name: string,
    ...message: [Content, AnyInvokeOptions]
  ): Promise<ResultOf<S>> => finish<S>(caller, await send(caller, name, ...message));

  const remote: Remote = {
    invoke: (content, options = {}) => complete('invoke', content, options),
    produce: (content, schema, options) =>
      complete('produce', content, { ...options, schema: schema ?? null }),
    continueTask: async (id, content, options) =>
      complete('continueTask', content, { ...options, taskId: idOf(id) }),
    retryTask: async (id, options = {}) =>
      complete('retryTask', ...(await planRetry(caller, id, options))),

    async watchTask(id, options = {}) {
      checkKeys('watchTask option', options, WATCH_KEYS);
      const expectation = await expect(options.schema);
      const view = await caller.run(
        { name: 'watchTask', goal: 'watch', taskId: idOf(id) },
        options,
      );
      return finish(caller, { view, expectation });
    },
    async startTask(content, options = {}): Promise<SendMessageResponse> {
      const { task, reply } = (await send(caller, 'startTask', content, options)).view;
      // The chart settles only on one of the two.
      return (reply ? { message: reply } : { task }) as SendMessageResponse;
    },

    getTask: async (id, { historyLength, ...options } = {}) =>
      ask(caller, { name: 'getTask', taskId: idOf(id) }, options, async (signal) =>
        (await discovery.peer(signal)).getTask({ id, historyLength }, signal),
      ),
    cancelTask: async (id, options = {}) =>
      ask(caller, { name: 'cancelTask', taskId: idOf(id) }, options, async (signal) =>
        cancel(await discovery.peer(signal), id, signal),
      ),
    erase: async (request, options = {}) =>
      ask(caller, { name: 'erase' }, options, async (signal) =>
        (await discovery.peer(signal)).erase(request, signal),
      ),
    listUsage: async (query = {}, options = {}) =>
      ask(caller, { name: 'listUsage' }, options, async (signal) =>
        (await discovery.peer(signal)).listUsage(query, signal),
      ),
    async listTasks(given = {}, options = {}): Promise<ListTasksResponse> {
      const filter = filterOf(given, parseListTasks);
      return ask(caller, { name: 'listTasks' }, options, async (signal) =>
        (await discovery.peer(signal)).listTasks(filter, signal),
      );
    },
    getCard: async ({ extended, ...options } = {}) =>
      ask(caller, { name: 'getCard' }, options, async (signal) =>
        extended ? discovery.extendedCard(signal) : structuredClone(await discovery.card(signal)),
      ),

    async listApprovals(given = {}, options = {}) {
      const page = filterOf(given, parseListApprovals);
      return ask(caller, { name: 'listApprovals' }, options, async (signal) =>
        (await discovery.peer(signal)).listApprovals(page, signal),
      );
    },
    approve: async (id, { reason, ...options } = {}) =>
      remote.answerApproval(id, verdictParts(true, reason), options),
    deny: async (id, { reason, ...options } = {}) =>
      remote.answerApproval(id, verdictParts(false, reason), options),
    async answerApproval(id, content, options = {}) {
      const answer = answerTo(id, content);
      return ask(caller, { name: 'answerApproval' }, options, async (signal) =>
        (await discovery.peer(signal)).answerApproval(answer, signal),
      );
    },

    conversation: (ids) => conversationWith(remote, ids),
    close: () => caller.close(),
  };
  return remote;
}

/**
 * A client for any A2A agent. It sends each message at most once, and follows the task through
 * broken connections and restarts. With `resend`, it sends one again where that is safe.
 *
 * @example
 * const remote = connect({
 *   endpoint: 'https://agents.example.com',
 *   auth: { scheme: 'bearer', tokenEnv: 'RESEARCH_TOKEN' },
 * });
 * const { text } = await remote.invoke('Inspect the release.');
 */
export function connect(options: ConnectOptions): Remote {
  return remoteOf(new Caller(clientSettingsOf(options)));
}
