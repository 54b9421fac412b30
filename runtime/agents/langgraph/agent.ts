import { A2AConfigError, propertyOf } from '../../../machines/protocol/errors.js';
import type { Agent } from '../../agent.js';
import { withPeers } from '../../optional-peer.js';

/** What `StateGraph.compile()` returns, described so that these types need no LangGraph. */
export interface CompiledGraph {
  readonly channels: object;
  readonly description?: string;
  withConfig(config: never): unknown;
}

/**
 * Serves a compiled LangGraph graph whose state has `messages`. The session takes the place of the
 * graph's checkpointer, and an `interrupt()` pauses the task. With `resumable: true`, a task goes on
 * from its last finished superstep after a crash or a deploy, and the one that was cut off runs again.
 *
 * @example
 * export default fromLangGraph(builder.compile(), { description: 'Handles refunds' });
 */
export function fromLangGraph(
  graph: CompiledGraph,
  card: Partial<Omit<Agent, 'run' | 'adapter'>> = {},
): Agent {
  if (propertyOf(graph, 'lg_is_pregel') !== true) {
    throw new A2AConfigError('fromLangGraph needs a compiled graph: what compile() returns');
  }
  if (!('messages' in graph.channels)) {
    throw new A2AConfigError(
      "fromLangGraph needs a graph whose state has messages, such as MessagesAnnotation's",
    );
  }
  return {
    ...card,
    description: card.description ?? graph.description ?? 'A LangGraph agent',
    adapter: { name: 'langgraph', history: true },
    async run(turn) {
      const { takeTurn } = await withPeers(
        'a LangGraph agent',
        ['@langchain/langgraph', '@langchain/core'],
        () => import('./turn.js'),
      );
      return takeTurn(turn, graph, card.resumable ?? false);
    },
  };
}
