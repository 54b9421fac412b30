import type {
  ContentBlock,
  RequestPermissionRequest,
  RequestPermissionResponse,
  SessionUpdate,
  ToolCallUpdate,
} from '@agentclientprotocol/sdk';
import type { Turn } from '../../agent.js';
import type { AcpToolKind } from './options.js';
import { partOf } from './prompt.js';

interface AcpToolCall {
  title: string;
  kind: AcpToolKind;
}

/** Hears the coding agent out during one prompt: passes on what it says, answers what it asks. */
export class Listener {
  /** What the agent has said since it last used a tool. */
  lastMessage = '';
  readonly #turn: Turn;
  readonly #allowed: readonly AcpToolKind[];
  readonly #toolCalls = new Map<string, AcpToolCall>();
  #wrote = false;

  constructor(turn: Turn, allowed: readonly AcpToolKind[]) {
    this.#turn = turn;
    this.#allowed = allowed;
  }

  async hear(update: SessionUpdate): Promise<void> {
    const { progress } = this.#turn;
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
        return this.#say(update.content);
      case 'tool_call':
        return progress(this.#note(update).title);
      case 'tool_call_update':
        return update.status === 'failed'
          ? progress(`Failed: ${this.#known(update).title}`)
          : undefined;
      case 'plan': {
        const entries = update.entries.map(({ status, content }) => `${status}: ${content}`);
        return progress(['Plan', ...entries].join('\n'));
      }
      default:
    }
  }

  /** A grant is always for one call: an agent may save "always", where it would outlast the policy. */
  permit({ toolCall, options }: RequestPermissionRequest): RequestPermissionResponse {
    const { title, kind } = this.#note(toolCall);
    const offered = (wanted: string) => options.find((option) => option.kind === wanted);
    const granted = this.#allowed.includes(kind) ? offered('allow_once') : undefined;
    const chosen = granted ?? offered('reject_once');
    this.#turn.progress(`${granted ? 'Allowed' : 'Denied'} (${kind}): ${title}`);
    if (!chosen || this.#turn.signal.aborted) return { outcome: { outcome: 'cancelled' } };
    return { outcome: { outcome: 'selected', optionId: chosen.optionId } };
  }

  #note(update: ToolCallUpdate): AcpToolCall {
    this.lastMessage = '';
    return this.#known(update);
  }

  /** An update holds only the fields that changed. */
  #known({ toolCallId, title, kind }: ToolCallUpdate): AcpToolCall {
    const before = this.#toolCalls.get(toolCallId) ?? { title: toolCallId, kind: 'other' };
    const toolCall = { title: title ?? before.title, kind: kind ?? before.kind };
    this.#toolCalls.set(toolCallId, toolCall);
    return toolCall;
  }

  async #say(content: ContentBlock): Promise<void> {
    const turn = this.#turn;
    if (content.type !== 'text') return turn.artifact({ parts: [partOf(content)] });
    if (content.text === '') return;
    const gap = this.#wrote && this.lastMessage === '' ? '\n\n' : '';
    this.lastMessage += content.text;
    this.#wrote = true;
    if (!turn.outputSchema) await turn.write(gap + content.text);
  }
}
