/** A tool-calling graph. What its model is sent, and each payment, goes in a file in the cwd. */
import { appendFileSync } from 'node:fs';
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage, AIMessageChunk, type BaseMessage } from '@langchain/core/messages';
import { ChatGenerationChunk } from '@langchain/core/outputs';
import { tool } from '@langchain/core/tools';
import { interrupt, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { ToolNode, toolsCondition } from '@langchain/langgraph/prebuilt';
import { z } from 'zod';

export const say = (text: string) => ({ messages: [new AIMessage(text)] });

export const oneNode = (node, state: any = MessagesAnnotation) =>
  new StateGraph(state).addNode('only', node).addEdge(START, 'only');

/** Calls the tool that the caller's text names, never answers `hang`, and otherwise echoes. */
export class ScriptedModel extends BaseChatModel {
  #sent: (messages: any[]) => void;

  constructor(sent: (messages: any[]) => void) {
    super({});
    this.#sent = sent;
  }

  _llmType() {
    return 'scripted';
  }

  async _generate(): Promise<never> {
    throw new Error('the model was not asked to stream');
  }

  override async *_streamResponseChunks(messages: BaseMessage[], { signal }: any, run: any) {
    this.#sent(JSON.parse(JSON.stringify(messages)));
    const last = messages.at(-1)!;
    const call = { id: `call-${messages.length}`, name: last.text, args: '{"amount":5}', index: 0 };
    const pieces = /^(pay|look)$/.test(last.text)
      ? [{ content: 'One moment.', tool_call_chunks: [call], additional_kwargs: { seal: 'abc' } }]
      : [{ content: 'Heard ' }, { content: last.text }];
    for (const piece of pieces) {
      const text = piece.content;
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk(piece) });
      yield chunk;
      await run.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
    if (last.text !== 'hang') return;
    await new Promise((resolve) => signal.addEventListener('abort', resolve));
    this.#sent(['aborted']);
  }
}

export function toolGraph(note: (kind: 'sent' | 'paid', what: any) => void) {
  const model = new ScriptedModel((messages) => note('sent', messages));
  const schema = z.object({ amount: z.number() });
  const look = tool(() => 'a receipt', { name: 'look', schema });
  const pay = tool(
    ({ amount }) => {
      const answer = interrupt(`Pay ${amount}?`);
      note('paid', answer);
      return `told ${answer}`;
    },
    { name: 'pay', schema },
  );
  return new StateGraph(MessagesAnnotation)
    .addNode('model', async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
    .addNode('tools', new ToolNode([look, pay]))
    .addEdge(START, 'model')
    .addConditionalEdges('model', toolsCondition)
    .addEdge('tools', 'model');
}

export const noteInFile = (kind: string, what: unknown) =>
  appendFileSync(kind, `${JSON.stringify(what)}\n`);
