/** The ceiling: it checks the token and answers what the others answer, and keeps nothing. */
import { randomUUID } from 'node:crypto';
import Koa from 'koa';
import { koaBody } from 'koa-body';

const app = new Koa().use(koaBody()).use((ctx) => {
  ctx.assert(ctx.get('Authorization') === `Bearer ${process.env.TROUPE_SECRET}`, 401);
  const { id, params } = ctx.request.body;
  const [taskId, contextId] = [randomUUID(), randomUUID()];
  const task = {
    id: taskId,
    contextId,
    status: { state: 'TASK_STATE_COMPLETED', timestamp: new Date().toISOString() },
    artifacts: [{ artifactId: 'result-1', name: 'result', parts: params.message.parts }],
    history: [{ ...params.message, taskId, contextId }],
  };
  ctx.body = { jsonrpc: '2.0', id, result: { task } };
});
const server = app.listen(0, '127.0.0.1', () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);
