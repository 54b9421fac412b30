import { randomUUID } from 'node:crypto';
import type { Router } from '@koa/router';
import type { Middleware } from 'koa';
import type { Json, Message, Part } from '../../machines/protocol/a2a.js';
import { messageOf } from '../../machines/protocol/errors.js';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { OUTFITTER_KEY } from '../../machines/protocol/lineage.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import { copyJson } from '../../runtime/json.js';
import { type Caller, identityOf } from '../../runtime/operations/caller.js';
import { parseSendMessage, parseTaskId } from '../../runtime/operations/requests.js';
import type { ExchangeMiddleware } from '../http/exchange.js';
import { checkJson, jsonBody } from '../http/json-body.js';
import type { Service } from '../server/service.js';
import { firstInputOf, storedTask } from './task-view.js';
import { OPERATOR } from './views.js';

export function requiredExtensions({ agent }: Service): string[] {
  return (agent.extensions ?? []).filter(({ required }) => required).map(({ uri }) => uri);
}

/** The operator has only a box for text. An agent that takes none gets it as the type that it does. */
function fitted(part: Part, { agent: { inputModes = [] } }: Service): Part {
  const takes = (type: RegExp): string | undefined => inputModes.find((mode) => type.test(mode));
  if (part.text === undefined || takes(/^(text\/plain|text\/\*|\*\/\*)/i)) return part;
  const [otherText, json] = [takes(/^text\//i), takes(/^application\/json/i)];
  if (otherText || !json) return { ...part, ...(otherText && { mediaType: otherText }) };
  try {
    return { data: JSON.parse(part.text) as Json };
  } catch (error) {
    throw invalidParams('the message', `must be JSON for this agent: ${messageOf(error)}`);
  }
}

/** Sending, cancelling and retrying: A2A's own requests, through the operations that every binding uses. */
export function addActions(router: Router, service: Service): void {
  /**
   * A task heeds only its own principal, so the operator stands in for that one. As an actor it
   * needs no role and gives none: a turn that it answers keeps the caller of the turn before.
   */
  async function callerFor(taskId: string | undefined): Promise<Caller> {
    const task =
      taskId === undefined ? undefined : await storedTask(service.operator().store, taskId);
    const principal = task?.principal ?? OPERATOR;
    const extensions = requiredExtensions(service);
    const { signal } = new AbortController();
    return { ...identityOf(principal), actor: OPERATOR, extensions, signal };
  }

  /** A retry is a new task of its principal, with the roles and the budget of their latest turn. */
  async function retrierOf(taskId: string): Promise<Caller> {
    const caller = await callerFor(taskId);
    if (caller.principal === OPERATOR) return caller;
    const { tasks } = service.operator().store;
    const facts = (await tasks.input(taskId))?.caller ?? (await tasks.carry(taskId))?.caller;
    return facts ? { ...caller, ...facts, actor: undefined } : caller;
  }

  async function send(caller: Caller, message: Message): Promise<{ taskId?: string }> {
    const configuration = { returnImmediately: true, historyLength: 0 };
    const sent = await service.operations().sendMessage(caller, { message, configuration });
    return { taskId: 'task' in sent ? sent.task.id : sent.message.taskId };
  }

  function post(path: string, act: (body: unknown) => Promise<object>): void {
    const readBody = jsonBody(service.settings);
    const handle: ExchangeMiddleware = async (ctx, next) => {
      ctx.state.troupe = { identity: identityOf(OPERATOR) };
      await readBody(ctx, next);
      checkJson(ctx.state.troupe.body, 'the request');
      ctx.body = await act(ctx.state.troupe.body);
    };
    router.post(path, handle as Middleware);
  }

  post('/api/send', async (body) => {
    const { message } = parseSendMessage(body);
    const parts = message.parts.map((part) => fitted(part, service));
    checkJson(parts, 'the message');
    return send(await callerFor(message.taskId), { ...message, parts });
  });

  // The new task takes its message from the failed one, and stands where that did among others.
  post('/api/retry', async (body) => {
    const { id } = parseTaskId(body);
    const caller = await retrierOf(id);
    const { lineage } = (await firstInputOf(service.operator().store, id)) ?? {};
    const { ticketRunId, policyDigest, parent, task: retryOf } = lineage ?? {};
    const links = copyJson({ ticketRunId, policyDigest, parent, retryOf }, 'the lineage');
    const via = retryOf && { ...retryOf, url: retryOf.agentInterface };
    return send(
      { ...caller, via },
      {
        messageId: `console-${randomUUID()}`,
        role: 'ROLE_USER',
        parts: [],
        metadata: { [KEEP_STEPS_URI]: { taskId: id }, [OUTFITTER_KEY]: links },
      },
    );
  });

  post('/api/cancel', async (body) => {
    const request = parseTaskId(body);
    const { id } = await service.operations().cancelTask(await callerFor(request.id), request);
    return { taskId: id };
  });
}
