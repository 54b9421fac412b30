/** A resumable graph that kills its server, once, in the node that `KILL_IN` names. */
import { existsSync, writeFileSync } from 'node:fs';
import { MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { fromLangGraph } from 'a2a-troupe';
import { noteInFile, ScriptedModel } from './graph.js';

const model = new ScriptedModel(() => {});

const node =
  (name: string) =>
  async (_, { configurable: { turn } }: any) => {
    noteInFile('ran', name);
    const message = await model.invoke(name);
    if (process.env.KILL_IN === name && !existsSync('killed')) {
      writeFileSync('killed', '');
      // What it has streamed is on disk before it dies.
      while (!JSON.stringify(await turn.task()).includes(`Heard ${name}`));
      process.kill(process.pid, 'SIGKILL');
    }
    return { messages: [message] };
  };

const inner = new StateGraph(MessagesAnnotation)
  .addSequence({ in1: node('in1'), in2: node('in2') })
  .addEdge(START, 'in1');

const graph = new StateGraph(MessagesAnnotation)
  .addSequence({ first: node('first'), second: node('second'), inner: inner.compile() })
  .addNode('last', async (state, config) => {
    const { messages } = await node('last')(state, config);
    const { turn } = config.configurable!;
    const textOf = async () =>
      (await turn.task()).artifacts[0].parts.map(({ text }) => text).join('');
    while (!(await textOf()).endsWith('last'));
    noteInFile('streamed', await textOf());
    noteInFile(
      'state',
      state.messages.map(({ text }) => text),
    );
    return { messages };
  })
  .addEdge(START, 'first')
  .addEdge('inner', 'last');

export default fromLangGraph(graph.compile(), { resumable: true });
