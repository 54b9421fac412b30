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
  | [namespace: string[], mode: 'updates', payload: unknown];

/** Follows one run of a graph: passes on what it says and does, and notes what it asks. */
export class Listener {
  readonly interrupts: Interrupt<unknown>[] = [];
  readonly #turn: Turn;
  #lastSaid?: BaseMessage;

  constructor(turn: Turn) {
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
      case 'updates': {
        // A subgraph's interrupt is told again by each graph around it.
        const raised = namespace.length === 0 ? propertyOf(payload, INTERRUPT) : undefined;
        this.interrupts.push(...((raised ?? []) as Interrupt<unknown>[]));
      }
    }
  }

  async #say(message: BaseMessage): Promise<void> {
    if (!AIMessage.isInstance(message) || message.text === '' || this.#turn.outputSchema) return;
    const gap = this.#lastSaid && this.#lastSaid.id !== message.id ? '\n\n' : '';
    this.#lastSaid = message;
    await this.#turn.write(gap + message.text);
  }
}
