/**
 * The agent that the official A2A test kit expects. The kit says what it wants by the start of
 * each message's id. docs/protocol.md says how to run it.
 */
import type { Agent, Part, Turn } from '../../index.js';

const FILE = { filename: 'output.txt', mediaType: 'text/plain' };

const emit = (part: Part) => (turn: Turn) => turn.artifact({ parts: [part] });

async function stream(turn: Turn): Promise<void> {
  turn.progress('Working');
  await turn.write('Stream hello from TCK');
}

const BEHAVIOURS: Record<string, (turn: Turn) => unknown> = {
  'tck-complete-task': (turn) => turn.complete('Hello from TCK'),
  'tck-input-required': (turn) => turn.inputRequired('What next?'),
  'tck-auth-required': (turn) => turn.authRequired('Sign in, please'),
  'tck-artifact-text': emit({ text: 'Generated text content' }),
  'tck-artifact-file': emit({ ...FILE, raw: btoa('Generated file content') }),
  'tck-artifact-file-url': emit({ ...FILE, url: 'https://example.com/output.txt' }),
  'tck-artifact-data': emit({ data: { key: 'value', count: 42 } }),
  'tck-message-response': (turn) => turn.reply('Direct message response'),
  'tck-stream-001': stream,
  'tck-stream-003': stream,
  'tck-stream-ordering-001': stream,
};

const longestFirst = Object.entries(BEHAVIOURS).toSorted(([a], [b]) => b.length - a.length);

export default {
  name: 'conformance',
  description: 'Does what the A2A test kit asks for',
  extendedCard: { description: 'Does what the A2A test kit asks for, by message id' },
  run(turn) {
    const match = longestFirst.find(([prefix]) => turn.message.messageId.startsWith(prefix));
    return match ? match[1](turn) : 'Done';
  },
} satisfies Agent;
