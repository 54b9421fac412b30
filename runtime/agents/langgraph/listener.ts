import { AIMessage, type BaseMessage } from '@langchain/core/messages';
import { INTERRUPT, type Interrupt } from '@langchain/langgraph';
import type { Json } from '../../../machines/protocol/a2a.js';
import { propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';

export const STREAM_MODES = ['messages', 'tools', 'custom', 'updates'] as const;

export type GraphEvent =
  | [namespace: string[], mode: 'messages', payload: [BaseMessage, unknown]]
  | [namespace: string[], mode: 'tools', payload: { event: string; name: string }]
  | [namespace: string[], mode: 'custom', payload: Json]
  | [namespace: string[], mode: 'updates', payload: Record<string, unknown>];

/** What a run goes on with, beside its checkpoints. It is stored in steps and in a memo. */
export type Heard = {
  /** The id of the message that was streamed last. */
  speaking?: string;
  /** This task's `structuredResponse`. `createAgent` keeps it out of every checkpoint. */
  data?: unknown;
};

/** Follows one run of a graph: passes on what it says and does, and notes what it asks. */
export class Listener {
  readonly interrupts: Interrupt<unknown>[] = [];
  heard: Heard;
  readonly #turn: Turn;

  constructor(turn: Turn, heard: Heard) {
    this.heard = heard;
    this.#turn = turn;
  }

  async hear([namespace, mode, payload]: GraphEvent): Promise<void> {
    const { progress } = this.#turn;
    switch (mode) {
      case 'messages':
        return this.#say(payload[0]);
      case 'tools':
        return payload.event === 'on_tool_start' ? progress(`Using ${payload.name}`) : undefined;
      case 'custom':
        return progress(typeof payload === 'string' ? payload : [{ data: payload }]);
      case 'updates':
        // What a subgraph asks or returns is told again by each graph around it.
        if (namespace.length === 0) this.#note(payload);
    }
  }

  #note({ [INTERRUPT]: raised = [], ...byNode }: Record<string, unknown>): void {
    this.interrupts.push(...(raised as Interrupt<unknown>[]));
    if (!this.#turn.outputSchema) return;
    for (const update of Object.values(byNode).flat()) {
      this.heard.data = propertyOf(update, 'structuredResponse') ?? this.heard.data;
    }
  }

  async #say(message: BaseMessage): Promise<void> {
    if (!AIMessage.isInstance(message) || message.text === '' || this.#turn.outputSchema) return;
    const { id = '' } = message;
    const gap = (this.heard.speaking ?? id) === id ? '' : '\n\n';
    this.heard.speaking = id;
    await this.#turn.write(gap + message.text);
  }
}
