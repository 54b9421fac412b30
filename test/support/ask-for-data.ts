import { STRUCTURED_OUTPUT_URI } from '../../runtime/extensions/structured-output.js';
import { message, type rpcClient } from './rpc.js';

/** Sends a message with an output schema, and returns the data of each artifact. */
export async function dataFor(server: ReturnType<typeof rpcClient>, schema: object, text = 'go') {
  const { task } = await server.result('SendMessage', {
    message: message(text, { extensions: [STRUCTURED_OUTPUT_URI] }),
    metadata: { kediStructuredOutput: { version: 1, schema } },
  });
  return task.artifacts?.map(({ parts }) => parts[0].data);
}
