/**
 * A LangGraph graph that pays small refunds at once and asks before a large one. It needs no model.
 * Say "Refund 250", restart the server, and then answer: the graph goes on from its `interrupt()`.
 * It is resumable, so a crash between its nodes loses nothing either.
 *
 * npm install @langchain/langgraph @langchain/core
 * troupe serve examples/langgraph-refunds.ts --state-dir .troupe/refunds --allow-unauthenticated
 */
import { AIMessage } from '@langchain/core/messages';
import { Annotation, interrupt, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { fromLangGraph } from 'a2a-troupe';

const WITHOUT_ASKING = 100;

const State = Annotation.Root({
  ...MessagesAnnotation.spec,
  amount: Annotation<number>,
  total: Annotation<number>({ reducer: (sum, paid) => sum + paid, default: () => 0 }),
});

const graph = new StateGraph(State)
  .addNode('read', ({ messages }) => {
    let amount = /\d+/.exec(messages.at(-1)?.text ?? '');
    while (!amount) amount = /\d+/.exec(interrupt<string, string>('How much?'));
    return { amount: Number(amount[0]) };
  })
  .addNode('pay', ({ amount, total }) => {
    // A node starts again from its top when it is answered, so ask first and act afterwards.
    // It does after a crash too, so a real payment needs a key that makes it safe to repeat.
    const agreed =
      amount <= WITHOUT_ASKING || /^y/i.test(interrupt<string, string>(`Refund ${amount}?`));
    if (!agreed) return { messages: [new AIMessage('Nothing was refunded.')] };
    const answer = `Refunded ${amount}, which makes ${total + amount} in this conversation.`;
    return { total: amount, messages: [new AIMessage(answer)] };
  })
  .addEdge(START, 'read')
  .addEdge('read', 'pay')
  .compile();

export default fromLangGraph(graph, {
  name: 'Refunds',
  description: 'Pays refunds',
  resumable: true,
});
