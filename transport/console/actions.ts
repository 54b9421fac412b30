import type { Router } from '@koa/router';
import type { Middleware } from 'koa';
import type { Caller } from '../../runtime/operations/caller.js';
import { parseSendMessage, parseTaskId } from '../../runtime/operations/requests.js';
import type { ExchangeMiddleware } from '../http/exchange.js';
import { checkJson, jsonBody } from '../http/json-body.js';
import type { Service } from '../server/service.js';
import { storedTask } from './task-view.js';
import { OPERATOR } from './views.js';

/** Sending and cancelling: A2A's own requests, through the operations that every binding uses. */
export function addActions(router: Router, service: Service): void {
  /** A task heeds only its own principal, so the operator stands in for that one. */
  async function callerFor(taskId: string | undefined): Promise<Caller> {
    const task =
      taskId === undefined ? undefined : await storedTask(service.operator().store, taskId);
    const principal = task?.principal ?? OPERATOR;
    return { principal, extensions: [], signal: new AbortController().signal };
  }

  function post(path: string, act: (body: unknown) => Promise<object>): void {
    const readBody = jsonBody(service.settings);
    const handle: ExchangeMiddleware = async (ctx, next) => {
      ctx.state.troupe = { principal: OPERATOR };
      await readBody(ctx, next);
      checkJson(ctx.state.troupe.body, 'the request');
      ctx.body = await act(ctx.state.troupe.body);
    };
    router.post(path, handle as Middleware);
  }

  post('/api/send', async (body) => {
    const { message } = parseSendMessage(body);
    const configuration = { returnImmediately: true, historyLength: 0 };
    const caller = await callerFor(message.taskId);
    const sent = await service.operations().sendMessage(caller, { message, configuration });
    return { taskId: 'task' in sent ? sent.task.id : sent.message.taskId };
  });

  post('/api/cancel', async (body) => {
    const request = parseTaskId(body);
    const { id } = await service.operations().cancelTask(await callerFor(request.id), request);
    return { taskId: id };
  });
}
