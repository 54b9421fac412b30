/**
 * Random callers, with random roles at each request, do random things to each other's tasks on every
 * binding. A model says what each may do. Whoever may not must be told just what they would be told
 * of a task that never existed.
 */
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { approvalRequest, defineAgent, type ServeOptions } from '../../../index.js';
import { KEEP_STEPS_URI } from '../../../machines/protocol/extensions.js';
import { Tally } from '../../support/depth.js';
import { type Binding, BINDINGS, officialClient } from '../../support/official-clients.js';
import { startReceiver } from '../../support/receiver.js';
import { message, rpcClient, stateOf } from '../../support/rpc.js';
import { startServer } from '../../support/server.js';

/** It puts its task's secret everywhere but in its questions. */
const agent = defineAgent({
  description: 'Asks, and tells who answered',
  resumable: true,
  async run(turn) {
    const { secret, asks, peek } = JSON.parse(turn.text);
    if (peek) return turn.task(peek).then(JSON.stringify, (error) => error.message);
    turn.state.secret = secret;
    turn.setMetadata({ secret });
    await turn.artifact({ parts: [{ text: secret }] });
    const answerers: string[] = [];
    for (const role of asks) {
      const { by } = await turn.ask('ok', approvalRequest('act', 1), { role: role ?? undefined });
      turn.setMetadata({ answerers: [...answerers, by] });
      answerers.push(by);
    }
  },
});

const person = fc.constantFrom('ann', 'ben', 'cy');
const common = {
  who: person,
  roles: fc.subarray(['red', 'blue', 'admin']),
  binding: fc.constantFrom(...BINDINGS),
  pick: fc.nat(99),
};
const contextId = fc.constantFrom('c1', 'c2');
const commandOf = (type: fc.Arbitrary<string>, more = {}) =>
  fc.record({ ...common, type, ...more });

const ON_A_TASK = [
  'get',
  'subscribe',
  'cancel',
  'message',
  'stream',
  'retry',
  'peek',
  'setConfig',
  'getConfig',
  'listConfigs',
  'deleteConfig',
];

const start = commandOf(fc.constant('start'), {
  contextId,
  asks: fc.array(fc.constantFrom('red', 'blue', null), { maxLength: 3 }),
});
const command = fc.oneof(
  { weight: 2, arbitrary: start },
  { weight: 9, arbitrary: commandOf(fc.constantFrom(...ON_A_TASK)) },
  {
    weight: 1,
    arbitrary: commandOf(fc.constant('list'), {
      contextId: fc.option(contextId, { nil: undefined, freq: 2 }),
    }),
  },
  { weight: 2, arbitrary: commandOf(fc.constant('listApprovals')) },
  { weight: 5, arbitrary: commandOf(fc.constant('answerApproval')) },
  {
    weight: 2,
    arbitrary: commandOf(fc.constant('erase'), {
      scope: fc.constantFrom('task', 'context', 'principal'),
      namesOwner: fc.boolean(),
    }),
  },
);
const history = fc
  .tuple(
    fc.array(start, { minLength: 2, maxLength: 3 }),
    fc.array(command, { minLength: 10, maxLength: 25, size: 'max' }),
  )
  .map((parts) => parts.flat());

interface Known {
  id: string;
  owner: string;
  contextId: string;
  secret: string;
  /** Whom it has yet to hear from: a role, or `null` for its owner. */
  asks: (string | null)[];
  answerers: string[];
  fate?: 'canceled' | 'erased';
  /** The id of the question that is open, if that is for a role. */
  open?: string;
}

const stateFor = ({ fate, asks }: Known) =>
  fate ?? (asks.length > 0 ? 'input_required' : 'completed');
const headersOf = (principal: string, roles: string[] = []) => ({
  'x-caller': JSON.stringify({ principal, roles }),
});

type Outcome = { result?: any; error?: string };
const outcomeOf = (doing: Promise<unknown>): Promise<Outcome> =>
  doing.then(
    (result) => ({ result }),
    (error) => ({ error: `${error.name}: ${error.message}` }),
  );

async function firstOf(events: AsyncIterable<unknown>) {
  for await (const event of events) return event;
}

async function startStage(options: ServeOptions) {
  const receiver = await startReceiver();
  const { url } = await startServer(agent, {
    auth: ({ headers }) => JSON.parse(String(headers['x-caller'])),
    grpcPort: 0,
    push: true,
    pushAllow: [`127.0.0.1:${receiver.port}`],
    ...options,
  });
  const how = { headers: {}, cardHeaders: headersOf('reader') };
  const clients = new Map<Binding, Awaited<ReturnType<typeof officialClient>>>();
  for (const binding of BINDINGS) clients.set(binding, await officialClient(binding, url, how));
  return { url, how, clients, hook: receiver.url, tally: new Tally() };
}

/** One history. Its principals and roles are its own, so that all can share a server. */
class Play {
  readonly #stage: Awaited<ReturnType<typeof startStage>>;
  readonly #mark = randomUUID().slice(0, 8);
  readonly #tasks: Known[] = [];
  readonly #questions: { id: string; role: string; task: Known }[] = [];
  #caller = { name: '', roles: [] as string[], binding: 'JSONRPC' as Binding };

  constructor(stage) {
    this.#stage = stage;
  }

  async perform({ type, who, roles, binding, ...given }) {
    this.#caller = { name: this.#own(who), roles: roles.map((role) => this.#own(role)), binding };
    this.#stage.how.headers = headersOf(this.#caller.name, this.#caller.roles);
    const task = this.#tasks[given.pick % this.#tasks.length]!;
    const told = await (ON_A_TASK.includes(type)
      ? this.#actOn(type, task)
      : this[type](given, task));
    for (const { owner, secret } of this.#tasks) {
      if (owner !== this.#caller.name)
        assert.doesNotMatch(JSON.stringify(told ?? null), new RegExp(secret));
    }
    await Promise.all(this.#tasks.map((one) => this.#audit(one)));
  }

  async start({ contextId, asks: given }) {
    const [secret, asks] = [randomUUID(), given.map((role) => role && this.#own(role))];
    const text = JSON.stringify({ secret, asks });
    const { task } = await this.#client.send({ message: message(text, { contextId }) });
    this.#tasks.push({
      id: task.id,
      owner: this.#caller.name,
      contextId,
      secret,
      asks,
      answerers: [],
    });
    return task;
  }

  async list({ contextId }) {
    // 0.3 has no listing.
    const client =
      this.#caller.binding === '0.3' ? this.#stage.clients.get('JSONRPC')! : this.#client;
    const page = await client.list({ contextId, includeArtifacts: true });
    const listed = (page.tasks ?? []).filter((task) => task.contextId !== 'peeks');
    const own = this.#tasks.filter(
      (task) =>
        task.owner === this.#caller.name &&
        task.fate !== 'erased' &&
        (contextId ?? task.contextId) === task.contextId,
    );
    assert.deepEqual(listed.map(({ id }) => id).sort(), own.map(({ id }) => id).sort());
    assert.deepEqual(page.totalSize ?? 0, page.tasks?.length ?? 0);
    return page;
  }

  async listApprovals() {
    const { name, roles } = this.#caller;
    const page = await this.#beyondA2A('ListApprovals', 'approvals');
    const theirs = this.#questions.filter(
      ({ id, role, task }) => task.open === id && roles.includes(role) && task.owner !== name,
    );
    assert.deepEqual(page.approvals.map(({ id }) => id).sort(), theirs.map(({ id }) => id).sort());
    if (theirs.length > 0) this.#stage.tally.add('approvals listed');
    return page;
  }

  async answerApproval({ pick }) {
    const question = this.#questions[pick % this.#questions.length];
    if (!question) return undefined;
    const { id, role, task } = question;
    const { name, roles } = this.#caller;
    const answer = (id: string) =>
      this.#beyondA2A('AnswerApproval', `approvals/${id}:answer`, { id, parts: [{ text: 'yes' }] });
    const isOwner = task.owner === name;
    if (task.fate === 'erased' || !(isOwner || roles.includes(role))) {
      return this.#asIfUnknown('answerApproval', id, `${randomUUID()}.${randomUUID()}`, answer);
    }
    const outcome = await outcomeOf(answer(id));
    if (isOwner || task.open !== id) {
      assert.match(outcome.error ?? 'taken', isOwner ? /ROLE_REQUIRED/ : /QUESTION_CHANGED/);
      this.#stage.tally.add(
        isOwner
          ? `own approval ${roles.includes(role) ? 'with' : 'without'} the role`
          : 'late approval',
      );
    } else {
      assert.deepEqual(outcome.result.by, `user:${name}`);
      this.#answered(task);
      this.#stage.tally.add('approved');
    }
    return outcome;
  }

  async erase({ scope, namesOwner }, target: Known) {
    const { name, roles } = this.#caller;
    const isAdmin = roles.includes('admin');
    const isNamed = namesOwner || scope === 'principal';
    const erase = (taskId: string, owner = target.owner) =>
      this.#beyondA2A('EraseData', 'data:erase', {
        principal: isNamed ? `user:${owner}` : undefined,
        taskId: scope === 'task' ? taskId : undefined,
        contextId: scope === 'context' ? target.contextId : undefined,
      });
    if (target.owner !== name && !isAdmin && isNamed) {
      const outcome = await outcomeOf(erase(target.id));
      assert.match(outcome.error ?? 'taken', /ROLE_REQUIRED/);
      assert.deepEqual(await outcomeOf(erase(randomUUID(), 'nobody')), outcome);
      this.#stage.tally.add('erasure refused');
      return outcome;
    }
    if (target.owner !== name && !isAdmin && scope === 'task') {
      return this.#asIfUnknown('erase', target.id, randomUUID(), erase);
    }
    const whose = isNamed || scope === 'task' ? target.owner : name;
    const told = await erase(target.id);
    for (const task of this.#tasks.filter(({ owner }) => owner === whose)) {
      const isIn =
        scope === 'task'
          ? task === target
          : scope === 'principal' || task.contextId === target.contextId;
      if (isIn) Object.assign(task, { fate: 'erased', open: undefined });
    }
    this.#stage.tally.add(whose === name ? 'erased their own' : 'erased by an admin');
    return told;
  }

  get #client() {
    return this.#stage.clients.get(this.#caller.binding)!;
  }

  #own(name: string) {
    return name === 'admin' ? name : `${name}-${this.#mark}`;
  }

  #answered(task: Known) {
    task.asks.shift();
    task.answerers.push(`user:${this.#caller.name}`);
    task.open = undefined;
  }

  async #actOn(type: string, task: Known) {
    const client = this.#client;
    const yes = (taskId: string) => ({ message: message('yes', { taskId }) });
    const act = {
      get: (id) => client.get({ id }),
      subscribe: (id) => firstOf(client.subscribe({ id })),
      cancel: (id) => client.cancel({ id }),
      message: (id) => client.send(yes(id)),
      stream: (id) => firstOf(client.stream(yes(id))),
      retry: (taskId) =>
        client.send({ message: message('x', { metadata: { [KEEP_STEPS_URI]: { taskId } } }) }),
      peek: async (peek) => {
        const sent = await client.send({
          message: message(JSON.stringify({ peek }), { contextId: 'peeks' }),
        });
        return sent.task.artifacts[0].parts;
      },
      setConfig: (taskId) => client.setConfig({ taskId, id: 'hook', url: this.#stage.hook }),
      getConfig: (taskId) => client.getConfig({ taskId, id: 'hook' }),
      listConfigs: (taskId) => client.listConfigs({ taskId }),
      deleteConfig: (taskId) => client.deleteConfig({ taskId, id: 'hook' }),
    }[type]!;
    if (task.owner !== this.#caller.name || task.fate === 'erased') {
      return this.#asIfUnknown(type, task.id, randomUUID(), act);
    }

    const outcome = await outcomeOf(act(task.id));
    const isPaused = stateFor(task) === 'input_required';
    if (['get', 'peek'].includes(type))
      assert.match(JSON.stringify(outcome), new RegExp(task.secret));
    if (type === 'cancel' && isPaused) Object.assign(task, { fate: 'canceled', open: undefined });
    if (['message', 'stream'].includes(type) && isPaused) {
      if (task.asks[0] === null) this.#answered(task);
      else assert.match(outcome.error ?? 'taken', /asks someone else/);
      this.#stage.tally.add(outcome.error ? 'own answer refused' : 'own answer taken');
    }
    return outcome;
  }

  async #asIfUnknown(
    type: string,
    id: string,
    unknown: string,
    act: (id: string) => Promise<unknown>,
  ) {
    const outcome = await outcomeOf(act(id));
    const expected = JSON.stringify(await outcomeOf(act(unknown))).replaceAll(unknown, id);
    assert.deepEqual(JSON.stringify(outcome), expected);
    if (type !== 'erase') assert.match(expected, /not.?found/i);
    this.#stage.tally.add(`${type} by a stranger`);
    if (ON_A_TASK.includes(type)) this.#stage.tally.add(`a stranger on ${this.#caller.binding}`);
    return outcome;
  }

  /** Troupe's own methods are on two bindings, which stand in for the other two. */
  async #beyondA2A(method: string, path: string, params?: object) {
    const { url, how } = this.#stage;
    const rpc = rpcClient(url, how.headers);
    if (['JSONRPC', '0.3'].includes(this.#caller.binding)) return rpc.result(method, params ?? {});
    const post = params && { method: 'POST', body: JSON.stringify(params) };
    const response = await fetch(`${url}/rest/${path}`, { headers: rpc.headers, ...post });
    if (response.ok) return response.json();
    throw new Error(`${response.status} ${await response.text()}`);
  }

  /** Its owner must find it as the model has it, whatever others have tried. */
  async #audit(task: Known) {
    const owner = rpcClient(this.#stage.url, headersOf(task.owner));
    const read = () => owner.call('GetTask', { id: task.id });
    let { result, reason } = await read();
    while (result && ['submitted', 'working'].includes(stateOf(result)))
      ({ result, reason } = await read());
    if (task.fate === 'erased') return assert.deepEqual(reason, 'TASK_NOT_FOUND');
    assert.deepEqual(
      [stateOf(result), result.metadata.answerers ?? []],
      [stateFor(task), task.answerers],
    );
    const [role] = task.asks;
    if (task.fate || !role) return undefined;
    const id = `${task.id}.${result.status.message.messageId}`;
    if (task.open === undefined) this.#questions.push({ id, role, task });
    return assert.deepEqual((task.open ??= id), id);
  }
}

export const ALL_CASES = [
  ...[...ON_A_TASK, 'answerApproval', 'erase'].map((type) => `${type} by a stranger`),
  ...BINDINGS.map((binding) => `a stranger on ${binding}`),
  'approvals listed',
  'approved',
  'late approval',
  'own approval with the role',
  'own approval without the role',
  'own answer taken',
  'own answer refused',
  'erasure refused',
  'erased their own',
  'erased by an admin',
];

export async function checkRights(options: ServeOptions, parameters: fc.Parameters<unknown>) {
  const stage = await startStage(options);
  const property = fc.asyncProperty(history, async (commands) => {
    const play = new Play(stage);
    for (const one of commands) await play.perform(one);
  });
  await fc.assert(property, parameters);
  return stage.tally;
}
