import { randomUUID } from 'node:crypto';
import type { Json, JsonObject, Part } from '../../../machines/a2a.js';
import { artifactInputOf, partsOf } from '../../agent-values.js';
import type { Agent, Content, Turn } from '../../agent.js';
import type { OutputSchema } from '../../extensions/output-schema.js';
import { copyJson, copyJsonObject } from '../../json.js';
import { ChosenEnding } from '../../turn-draft.js';
import { asksForApproval } from './approval.js';
import { type Outcome, readable, resultOf, type Subagent } from './subagent.js';

const MAX_SCHEMA_BYTES = 32 * 1024;

/** The session of one delegation. It lasts as long as the delegation does. */
type Conversation = {
  contextId: string;
  state: JsonObject;
  history: Json[];
  /** What the child has put out besides its result, by artifact. */
  artifacts: { key: string; parts: Part[] }[];
  outputSchema?: JsonObject;
  memo?: Json;
};

/** One turn of a child, inside its parent's task and slot. */
class ChildTurn {
  readonly turn: Turn;
  readonly #conversation: Conversation;
  #written = '';
  #mistake?: unknown;

  constructor(name: string, parent: Turn, text: string, conversation: Conversation) {
    this.#conversation = conversation;
    const { contextId, state, history, outputSchema, memo } = conversation;
    const { taskId } = parent;
    this.turn = {
      ...parent,
      text,
      message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], taskId, contextId },
      request: { metadata: {}, configuration: {}, extensions: [] },
      contextId,
      outputSchema,
      memo,
      state,
      history: async ({ last = Infinity } = {}) =>
        structuredClone(history.slice(Math.max(0, history.length - last))),
      remember: (...items) =>
        this.#attempt(() => history.push(...items.map((item) => copyJson(item, 'the item')))),
      progress: (content) =>
        this.#attempt(() => parent.progress(`${name}: ${readable(partsOf(content))}`)),
      write: async (piece) => void (this.#written += piece),
      artifact: async (input) => this.#attempt(() => this.#keep(input)),
    };
  }

  /** As in a served turn, a mistake fails the work and is not thrown at a timer or a listener. */
  #attempt(step: () => unknown): void {
    try {
      step();
    } catch (error) {
      this.#mistake ??= error;
    }
  }

  #keep(input: unknown): void {
    const { artifactId, name, parts, append } = artifactInputOf(input);
    const { artifacts } = this.#conversation;
    const key = artifactId ?? name ?? '';
    const earlier = artifacts.findLast((artifact) => artifact.key === key);
    if (earlier && append) earlier.parts.push(...parts);
    else if (earlier && artifactId) earlier.parts = parts;
    else artifacts.push({ key, parts });
  }

  outcomeOf(returned: unknown): Outcome {
    if (this.#mistake) throw this.#mistake;
    if (returned instanceof ChosenEnding) return this.#ended(returned);
    if (this.#conversation.outputSchema) {
      return { kind: 'result', value: copyJson(returned, 'the result') };
    }
    if (returned === undefined) return this.#result(this.#written);
    if (typeof returned === 'string') return this.#result(returned);
    return this.#result([{ data: copyJson(returned, 'the result') }]);
  }

  #result(...contents: Content[]): Outcome {
    const own = contents.filter((content) => content !== '').flatMap(partsOf);
    return resultOf([...own, ...this.#conversation.artifacts.flatMap(({ parts }) => parts)]);
  }

  #ended({ ending, content, memo }: ChosenEnding): Outcome {
    const parts = partsOf(content);
    if (ending === 'reject') throw new Error(`it declined: ${readable(parts)}`);
    if (ending === 'reply' || ending === 'complete') return this.#result(this.#written, parts);
    const asked = asksForApproval(parts) ? 'approval' : 'question';
    const paused = { ...this.#conversation, state: this.turn.state, memo };
    const handle = copyJsonObject(paused, 'the paused subagent');
    return { kind: ending === 'authRequired' ? 'authorization' : asked, parts, handle };
  }
}

/** A model wrote the schema, so it is held to the same rules as a caller's. */
async function checkerOf(schema?: JsonObject): Promise<OutputSchema | undefined> {
  if (!schema) return undefined;
  const { compileOutputSchema } = await import('../../extensions/output-schema.js');
  return compileOutputSchema(schema, MAX_SCHEMA_BYTES);
}

/** Makes a subagent of any agent. It runs as a plain call, so it takes no slot of its own. */
export function localSubagent(name: string, agent: Agent): Subagent {
  let closed: Promise<unknown> | undefined;
  const run = async (parent: Turn, text: string, conversation: Conversation): Promise<Outcome> => {
    parent.signal.throwIfAborted();
    const check = await checkerOf(conversation.outputSchema);
    const child = new ChildTurn(name, parent, text, conversation);
    const outcome = child.outcomeOf(await agent.run(child.turn));
    const problem = outcome.kind === 'result' && check?.problemWith(outcome.value);
    if (problem) throw new Error(`its result does not fit the final schema: ${problem}`);
    return outcome;
  };
  return {
    name,
    description: agent.description,
    delegate: (turn, text, outputSchema) =>
      run(turn, text, {
        contextId: randomUUID(),
        state: {},
        history: [],
        artifacts: [],
        outputSchema,
      }),
    answer: (turn, { handle }, text) => run(turn, text, structuredClone(handle) as Conversation),
    async abandon({ handle }) {
      const { memo } = handle as Conversation;
      if (memo !== undefined) await Promise.allSettled([(async () => agent.abandon?.(memo))()]);
    },
    async close() {
      await (closed ??= Promise.resolve(agent.close?.()));
    },
  };
}
