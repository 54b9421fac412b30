/** The official SDK on Express: in memory, or on SQLite in the directory given as its argument. */
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { AgentCard, TaskState } from '@a2a-js/sdk';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { jsonRpcHandler } from '@a2a-js/sdk/server/express';
import express from 'express';

async function sqliteStore(directory) {
  const { DatabaseTaskStore } = await import('@a2a-js/sdk/server/database');
  const { default: Database } = await import('better-sqlite3');
  const { Kysely, SqliteDialect } = await import('kysely');
  const file = join(directory, 'tasks.db');
  mkdirSync(directory, { recursive: true });
  const migrate = join(import.meta.dirname, 'node_modules', '.bin', 'a2a-db');
  execFileSync(migrate, ['upgrade', '--url', `sqlite:${file}`]);
  const database = new Database(file);
  database.pragma('journal_mode = WAL');
  database.pragma('synchronous = FULL');
  return new DatabaseTaskStore(new Kysely({ dialect: new SqliteDialect({ database }) }));
}

const status = (state) => ({ state, timestamp: new Date().toISOString() });

const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const write = (value, append) => {
      const parts = [{ content: { $case: 'text', value } }];
      const artifact = { artifactId: 'result-1', name: 'result', parts };
      bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, append }));
    };
    const working = status(TaskState.TASK_STATE_WORKING);
    const history = [userMessage];
    bus.publish(
      AgentEvent.task({ id: taskId, contextId, status: working, history, artifacts: [] }),
    );
    const text = userMessage.parts[0].content.value;
    const [verb, chunks] = text.split(' ');
    if (verb !== 'stream') write(text, false);
    else for (let chunk = 0; chunk < Number(chunks); chunk++) write(`chunk ${chunk} `, chunk > 0);
    const completed = status(TaskState.TASK_STATE_COMPLETED);
    bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: completed }));
    bus.finished();
  },
  async cancelTask() {},
};

const card = AgentCard.fromJSON({
  name: 'benchmark',
  capabilities: { streaming: true },
  supportedInterfaces: [{ url: '/a2a', protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
});
const [directory] = process.argv.slice(2);
const store = directory ? await sqliteStore(directory) : new InMemoryTaskStore();

const authenticate = (request, response, next) =>
  request.get('Authorization') === `Bearer ${process.env.TROUPE_SECRET}`
    ? next()
    : response.sendStatus(401);
const handler = jsonRpcHandler({
  requestHandler: new DefaultRequestHandler(card, store, executor),
  userBuilder: async () => ({ isAuthenticated: true, userName: 'benchmark' }),
});
const server = express()
  .use('/a2a', authenticate, handler)
  .listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
