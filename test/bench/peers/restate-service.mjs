/** The service that Restate's server calls: the least that answers the benchmark's SendMessage. */
import { createServer } from 'node:http2';
import { createEndpointHandler, service } from '@restatedev/restate-sdk';

const benchmark = service({
  name: 'benchmark',
  handlers: {
    async send(context, { id, params }) {
      const count = Number(params.message.parts[0].text.split(' ')[1]);
      let sum = 0;
      for (let index = 0; index < count; index++) sum += await context.run('add', async () => 1);
      const artifacts = [{ parts: [{ text: `${sum} steps` }] }];
      const task = { status: { state: 'TASK_STATE_COMPLETED' }, artifacts };
      return { jsonrpc: '2.0', id, result: { task } };
    },
  },
});

// Over HTTP/2 a task's steps share one stream. Over HTTP/1.1 each would replay those before it.
const server = createServer(createEndpointHandler({ services: [benchmark] }));
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
