import type {
  ContentChunk,
  RequestPermissionRequest,
  RequestPermissionResponse,
  SessionUpdate,
  ToolCallUpdate,
} from '@agentclientprotocol/sdk';
import type { Turn } from '../../agent.js';
import { copyJsonObject } from '../../json.js';
import type { Consent, ShownCall } from './consent.js';
import type { AcpSettings, AcpToolKind } from './options.js';
import { partOf } from './prompt.js';

type AcpToolCall = ToolCallUpdate & { kind: AcpToolKind };

const titleOf = ({ title, toolCallId }: AcpToolCall): string => title ?? toolCallId;

/** Nothing if the agent has not said what the call does, since a yes would then allow any other. */
function shownOf({
  kind,
  title,
  name,
  rawInput,
  locations,
  content,
}: AcpToolCall): ShownCall | undefined {
  // A terminal is only an id, and `_meta` is the agent's own. Both may differ in the next process.
  const said = content?.filter(({ type }) => type !== 'terminal').map(({ _meta, ...rest }) => rest);
  const details = {
    title,
    name,
    input: rawInput,
    locations: locations?.length ? locations.map(({ path, line }) => ({ path, line })) : undefined,
    content: said?.length ? said : undefined,
  };
  const shown = copyJsonObject(details, "the ACP agent's call");
  return Object.keys(shown).length > 0 ? { kind, ...shown } : undefined;
}

/** Hears the coding agent out during one prompt: passes on what it says, answers what it asks. */
export class Listener {
  /** The agent's latest message, if it has not used a tool since. */
  lastMessage = '';
  readonly #turn: Turn;
  readonly #settings: AcpSettings;
  readonly #consent: Consent;
  readonly #toolCalls = new Map<string, AcpToolCall>();
  #messageId?: string;
  #wrote = false;

  constructor(turn: Turn, settings: AcpSettings, consent: Consent) {
    this.#turn = turn;
    this.#settings = settings;
    this.#consent = consent;
  }

  /** There is a question for the caller, and no call under way that a stop would cut off. */
  get isReadyToPause(): boolean {
    if (!this.#consent.question) return false;
    return [...this.#toolCalls.values()].every(({ status }) => status !== 'in_progress');
  }

  async hear(update: SessionUpdate): Promise<void> {
    const { progress } = this.#turn;
    switch (update.sessionUpdate) {
      case 'agent_message_chunk':
        return this.#say(update);
      case 'tool_call':
        return progress(titleOf(this.#note(update)));
      case 'tool_call_update': {
        const call = this.#known(update);
        return update.status === 'failed' ? progress(`Failed: ${titleOf(call)}`) : undefined;
      }
      case 'plan': {
        const entries = update.entries.map(({ status, content }) => `${status}: ${content}`);
        return progress(['Plan', ...entries].join('\n'));
      }
      default:
    }
  }

  /** A grant is always for one call: an agent may save "always", where it would outlast the policy. */
  permit({ toolCall, options }: RequestPermissionRequest): RequestPermissionResponse {
    const call = this.#note(toolCall);
    const offered = (wanted: string) => options.find((option) => option.kind === wanted);
    const verdict = offered('allow_once') ? this.#verdictOn(call) : false;
    call.status = verdict ? 'in_progress' : 'pending';
    if (verdict !== undefined) {
      this.#turn.progress(`${verdict ? 'Allowed' : 'Denied'} (${call.kind}): ${titleOf(call)}`);
    }
    const chosen = offered(verdict ? 'allow_once' : 'reject_once');
    if (!chosen || this.#turn.signal.aborted || this.isReadyToPause) {
      return { outcome: { outcome: 'cancelled' } };
    }
    return { outcome: { outcome: 'selected', optionId: chosen.optionId } };
  }

  /** Nothing if it is for the caller to say. */
  #verdictOn(call: AcpToolCall): boolean | undefined {
    const { allowed, asks } = this.#settings;
    if (!asks) return allowed.includes(call.kind);
    const shown = shownOf(call);
    if (!shown) return false;
    // The prompt is being stopped, so a yes is kept for the next.
    if (this.isReadyToPause) return undefined;
    const verdict = this.#consent.take(shown);
    if (verdict === undefined) this.#consent.ask(shown);
    return verdict;
  }

  #note(update: ToolCallUpdate): AcpToolCall {
    this.lastMessage = '';
    return this.#known(update);
  }

  /** An update holds only the fields that changed. */
  #known(update: ToolCallUpdate): AcpToolCall {
    const { toolCallId } = update;
    const before = this.#toolCalls.get(toolCallId) ?? { toolCallId, kind: 'other' };
    const changed = Object.entries(update).filter(([, value]) => (value ?? null) !== null);
    const toolCall = { ...before, ...Object.fromEntries(changed) };
    this.#toolCalls.set(toolCallId, toolCall);
    return toolCall;
  }

  async #say({ content, messageId }: ContentChunk): Promise<void> {
    const turn = this.#turn;
    if (content.type !== 'text') return turn.artifact({ parts: [partOf(content)] });
    if (content.text === '') return;
    if (messageId && messageId !== this.#messageId) {
      this.#messageId = messageId;
      this.lastMessage = '';
    }
    const gap = this.#wrote && this.lastMessage === '' ? '\n\n' : '';
    this.lastMessage += content.text;
    this.#wrote = true;
    if (!turn.outputSchema) await turn.write(gap + content.text);
  }
}
