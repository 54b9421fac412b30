import { STRUCTURED_OUTPUT_URI } from '../../runtime/extensions/structured-output.js';
import { message, type rpcClient } from './rpc.js';

/** What a request and its message need to name an output schema. */
export function askForData(schema: object) {
  return {
    metadata: { kediStructuredOutput: { version: 1, schema } },
    extensions: [STRUCTURED_OUTPUT_URI],
  };
}

/** Sends a message with an output schema, and returns the data of each artifact. */
export async function dataFor(
  server: ReturnType<typeof rpcClient>,
  schema: object,
  text = 'go',
  fields = {},
) {
  const { metadata, extensions } = askForData(schema);
  const request = { message: message(text, { ...fields, extensions }), metadata };
  const { task } = await server.result('SendMessage', request);
  return task.artifacts?.map(({ parts }) => parts[0].data);
}
