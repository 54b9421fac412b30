/** Subagents, as tools. */
import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { JsonObject } from '../../../machines/a2a.js';
import { quote } from '../../../machines/errors.js';
import { type Outcome, readable, type Subagent } from '../subagents/subagent.js';
import type { Exchange, PausedChild, Standing } from './exchange.js';
import { type CallContext, offer, type Offers, outputOf } from './offer.js';

const ANSWER_TOOL = 'answer_subagent';

/** Only a question is shown to the model. Any other pause becomes the parent's own. */
function standingOf(subagent: string, outcome: Outcome, exchange: Exchange): Standing {
  if (outcome.kind === 'result') return outputOf(outcome.value);
  if (outcome.kind !== 'question')
    return { type: 'wait', on: 'subagent', subagent, pause: outcome };
  const id = randomUUID().slice(0, 8);
  exchange.questions.push({ id, subagent, pause: outcome });
  return outputOf({
    question: readable(outcome.parts),
    question_id: id,
    note: `${subagent} is waiting. Use ${ANSWER_TOOL}; if you finish without, it is canceled.`,
  });
}

export class Delegation {
  readonly #subagents: Subagent[];

  constructor(subagents: Subagent[]) {
    this.#subagents = subagents;
  }

  get offers(): Offers {
    if (this.#subagents.length === 0) return [];
    return [...this.#subagents.map((subagent) => delegateTo(subagent)), this.#answerTool()];
  }

  async answer(
    { subagent: name, pause }: PausedChild,
    text: string,
    { turn, exchange }: CallContext,
  ): Promise<Standing> {
    const subagent = this.#named(name);
    if (!subagent) throw new Error(`${name} is no longer a subagent of this profile`);
    return standingOf(name, await subagent.answer(turn, pause, text), exchange);
  }

  async abandon(children: PausedChild[]): Promise<void> {
    await Promise.all(
      children.map(async ({ subagent, pause }) => this.#named(subagent)?.abandon(pause)),
    );
  }

  #named(name: string): Subagent | undefined {
    return this.#subagents.find((subagent) => subagent.name === name);
  }

  #answerTool(): Offers[number] {
    return offer(ANSWER_TOOL, {
      description: "Answers a subagent's question, and lets it carry on.",
      inputSchema: z.object({ question_id: z.string(), answer: z.string().min(1) }),
      run: ({ question_id: id, answer }, context) => {
        const { exchange } = context;
        const asked = exchange.questions.find((question) => question.id === id);
        if (!asked) throw new Error(`no subagent is waiting on the question ${quote(id)}`);
        exchange.questions = exchange.questions.filter((question) => question !== asked);
        return this.answer(asked, answer, context);
      },
    });
  }
}

function delegateTo(subagent: Subagent): Offers[number] {
  return offer(subagent.name, {
    description: `Hands a task to a subagent: ${subagent.description}`,
    inputSchema: z.object({
      task: z.string().min(1).describe('All that it needs to know. It sees nothing else.'),
      final_schema: z
        .record(z.string(), z.unknown())
        .optional()
        .describe('A JSON Schema for the result, only if you want data in place of text'),
    }),
    async run({ task, final_schema: schema }, { turn, exchange }) {
      const outcome = await subagent.delegate(turn, task, schema as JsonObject | undefined);
      return standingOf(subagent.name, outcome, exchange);
    },
  });
}
