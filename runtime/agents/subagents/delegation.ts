/** The rules of delegation, which are the same whether the parent is a model or a coding agent. */
import { hash, randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Json, JsonObject, Part } from '../../../machines/protocol/a2a.js';
import { quote } from '../../../machines/protocol/errors.js';
import type { Ending, Turn } from '../../agent.js';
import { holds, type RequiredRole } from '../../operations/roles.js';
import { backstageOf, SAFE, stepIn } from '../../steps/backstage.js';
import { verdictOf } from './approval.js';
import {
  ANSWER_TOOL,
  isInDoubt,
  type Outcome,
  type Pause,
  readable,
  type Subagent,
} from './subagent.js';

/** These two go in a parent's memo, so their shape is part of the stored format. */
export type PausedChild = { subagent: string; pause: Pause };
export type Question = PausedChild & { id: string };

/** What to tell the parent's model, or a child that waits for the parent's caller. */
export type Report = { told: Json } | PausedChild;

export interface SubagentTool<Input = unknown> {
  name: string;
  description: string;
  kind: Subagent['kind'] | 'answer';
  requireRole: RequiredRole;
  inputSchema: z.ZodType<Input>;
  /** `questions` are those that the parent's model has yet to answer. It is kept up to date. */
  run(input: Input, turn: Turn, questions: Question[]): Promise<Report>;
}

const TASK = z.object({
  task: z.string().min(1).describe('All that it needs to know. It sees nothing else.'),
  final_schema: z
    .record(z.string(), z.unknown())
    .optional()
    .describe('A JSON Schema for the result, only if you want data in place of text'),
});

const ANSWER = z.object({ question_id: z.string(), answer: z.string().min(1) });

/** In the shape of a model profile's memo, which is what its `abandon` reads. */
export const memoOf = (children: PausedChild[]): Json =>
  ({ calls: [], questions: children }) as unknown as Json;

/** A replay must come to the id that the model was told. */
function questionIdIn(turn: Turn): string {
  const { canStep, scope } = backstageOf(turn);
  return (canStep() ? hash('sha256', scope) : randomUUID()).slice(0, 8);
}

/** Only a question is shown to the model. Any other pause becomes the parent's own. */
function reportOf(subagent: string, outcome: Outcome, turn: Turn, questions: Question[]): Report {
  if (outcome.kind === 'result') return { told: outcome.value };
  if (outcome.kind !== 'question') return { subagent, pause: outcome };
  const id = questionIdIn(turn);
  questions.push({ id, subagent, pause: outcome });
  const note = `${subagent} is waiting. Use ${ANSWER_TOOL}; if you finish without, it is canceled.`;
  return { told: { question: readable(outcome.parts), question_id: id, note } };
}

function toolFor(subagent: Subagent): SubagentTool<z.infer<typeof TASK>> {
  return {
    name: subagent.name,
    description: `Hands a task to a subagent: ${subagent.description}`,
    kind: subagent.kind,
    requireRole: subagent.requireRole,
    inputSchema: TASK,
    async run({ task, final_schema: schema }, turn, questions) {
      const outcome = await subagent.delegate(turn, task, schema as JsonObject | undefined);
      return reportOf(subagent.name, outcome, turn, questions);
    },
  };
}

export function signed(name: string, [first, ...rest]: Part[]): Part[] {
  if (first?.text !== undefined) return [{ ...first, text: `${name}: ${first.text}` }, ...rest];
  return [{ text: `${name} is waiting for you.` }, ...(first ? [first] : []), ...rest];
}

/** Pauses the parent with its child's request. */
export function passUp({ subagent, pause }: PausedChild, turn: Turn, memo: unknown): Ending {
  const ending = pause.kind === 'authorization' ? turn.authRequired : turn.inputRequired;
  return ending(signed(subagent, pause.parts), memo);
}

/** What the child is to hear of the caller's message. Nothing if it must be asked again. */
export function callersAnswerTo(
  { pause }: PausedChild,
  { text, message }: Pick<Turn, 'text' | 'message'>,
): string | undefined {
  if (pause.kind === 'authorization') return text;
  const approved = verdictOf(pause.parts, message.parts);
  if (approved === undefined) return undefined;
  return approved ? 'yes' : 'no';
}

export class Delegation {
  readonly tools: SubagentTool[];
  readonly #subagents: Map<string, Subagent>;

  constructor(subagents: Subagent[]) {
    this.#subagents = new Map(subagents.map((subagent) => [subagent.name, subagent]));
    this.tools = subagents.length === 0 ? [] : [...subagents.map(toolFor), this.#answerTool()];
  }

  /** The child takes up its pause, which the parent must then neither answer again nor abandon. */
  async answer(
    { subagent: name, pause }: PausedChild,
    text: string,
    turn: Turn,
    questions: Question[],
  ): Promise<Report> {
    const subagent = this.#subagents.get(name);
    if (!subagent) throw new Error(`${name} is no longer a subagent of this profile`);
    if (!holds(turn.caller, subagent.requireRole)) {
      await stepIn(turn, 'cancel', () => subagent.abandon(pause), SAFE);
      throw new Error(`the caller may no longer use ${name}, so it was canceled`);
    }
    return reportOf(name, await subagent.answer(turn, pause, text), turn, questions);
  }

  async abandon(children: PausedChild[]): Promise<void> {
    await Promise.all(
      children.map(async ({ subagent, pause }) => this.#subagents.get(subagent)?.abandon(pause)),
    );
  }

  #answerTool(): SubagentTool<z.infer<typeof ANSWER>> {
    const roles = Array.from(this.#subagents.values(), ({ requireRole }) => requireRole);
    return {
      name: ANSWER_TOOL,
      description: "Answers a subagent's question, and lets it carry on.",
      kind: 'answer',
      requireRole: roles.every((role) => role !== undefined) ? roles : undefined,
      inputSchema: ANSWER,
      run: async ({ question_id: id, answer }, turn, questions) => {
        const asked = questions.find((question) => question.id === id);
        if (!asked) throw new Error(`no subagent is waiting on the question ${quote(id)}`);
        questions.splice(questions.indexOf(asked), 1);
        return this.answer(asked, answer, turn, questions).catch((error: unknown) => {
          // The caller may choose to have the answer given again.
          if (backstageOf(turn).canStep() && isInDoubt(error)) questions.push(asked);
          throw error;
        });
      },
    };
  }
}
