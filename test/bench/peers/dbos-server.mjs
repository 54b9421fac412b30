/** DBOS with its defaults, behind the least that answers the benchmark's SendMessage. */
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { DBOS } from '@dbos-inc/dbos-sdk';

const inSteps = DBOS.registerWorkflow(
  async (count) => {
    let sum = 0;
    for (let index = 0; index < count; index++) {
      sum += await DBOS.runStep(async () => 1, { name: 'add' });
    }
    return `${sum} steps`;
  },
  { name: 'inSteps' },
);

DBOS.setConfig({
  name: 'benchmark',
  systemDatabaseUrl: process.env.TROUPE_DATABASE_URL,
  systemDatabaseSchemaName: process.env.TROUPE_DATABASE_SCHEMA,
  runAdminServer: false,
  logLevel: 'error',
});
await DBOS.launch();

async function answer(request, response) {
  if (request.headers.authorization !== `Bearer ${process.env.TROUPE_SECRET}`) {
    return void response.writeHead(401).end();
  }
  const { id, params } = await json(request);
  const { messageId, parts } = params.message;
  const count = Number(parts[0].text.split(' ')[1]);
  const text = await DBOS.withNextWorkflowID(messageId, () => inSteps(count));
  const task = { status: { state: 'TASK_STATE_COMPLETED' }, artifacts: [{ parts: [{ text }] }] };
  response.setHeader('content-type', 'application/json');
  response.end(JSON.stringify({ jsonrpc: '2.0', id, result: { task } }));
}

const server = createServer((request, response) => void answer(request, response));
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
