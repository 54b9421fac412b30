import { basename } from 'node:path';
import {
  type AgentCapabilities,
  client,
  type ClientConnection,
  type McpServer,
  type PromptRequest,
  RequestError,
  type StopReason,
} from '@agentclientprotocol/sdk';
import { type Part, textOf } from '../../../machines/protocol/a2a.js';
import { propertyOf } from '../../../machines/protocol/errors.js';
import type { Turn, Usage } from '../../agent.js';
import { tokensOf } from '../../turn/usage.js';
import { requestFor } from '../json-in-words.js';
import { Child, grace } from './child.js';
import type { Consent } from './consent.js';
import { Listener } from './listener.js';
import type { AcpSettings } from './options.js';
import { blockOf, recapOf, textBlock } from './prompt.js';
import {
  authenticate,
  initialize,
  keepsSessions,
  openSession,
  withLoginAdvice,
} from './session.js';

export interface Prompt {
  parts: Part[];
  mcpServers: McpServer[];
  consent: Consent;
}

export interface Answer {
  /** What the agent said after its last use of a tool. */
  text: string;
  refused: boolean;
}

/** A draft of ACP, which only some agents follow. It leaves open whether cached tokens are part of the input. */
function usageIn(response: unknown, model: string): Usage | undefined {
  const given = propertyOf(response, 'usage');
  if (!given) return undefined;
  const count = (name: string): number => tokensOf(Number(propertyOf(given, name)));
  const outputTokens = count('outputTokens');
  return {
    model,
    inputTokens: Math.max(count('inputTokens'), count('totalTokens') - outputTokens),
    outputTokens,
    cachedInputTokens: count('cachedReadTokens'),
    cacheWriteTokens: count('cachedWriteTokens'),
    reasoningTokens: count('thoughtTokens'),
  };
}

/** One prompt to one process. */
class PromptRun {
  readonly connection: ClientConnection;
  readonly #turn: Turn;
  readonly #settings: AcpSettings;
  /** Set only while the prompt runs: a session that is being loaded replays its past. */
  #prompting?: { sessionId: string; listener: Listener };
  #isPausing = false;

  constructor(turn: Turn, settings: AcpSettings, child: Child) {
    this.#turn = turn;
    this.#settings = settings;
    this.connection = client({ name: 'troupe' })
      .onNotification('session/update', ({ params }) => {
        const hearing = this.#prompting?.listener.hear(params.update);
        this.#pauseIfReady();
        return hearing;
      })
      .onRequest('session/request_permission', ({ params }) => {
        const response = this.#prompting?.listener.permit(params);
        this.#pauseIfReady();
        return response ?? { outcome: { outcome: 'cancelled' } };
      })
      .connect(child.stream);
  }

  async run(prompt: Prompt): Promise<Answer> {
    const [{ authMethod }, { agent }] = [this.#settings, this.connection];
    const { agentCapabilities = {}, authMethods = [] } = await initialize(agent);
    if (authMethod !== undefined) await authenticate(agent, authMethods, authMethod);
    return this.#converse(prompt, agentCapabilities).catch((error: unknown) => {
      throw withLoginAdvice(error, authMethods);
    });
  }

  async #converse({ parts, mcpServers, consent }: Prompt, can: AgentCapabilities): Promise<Answer> {
    const [turn, { cwd }, { agent }] = [this.#turn, this.#settings, this.connection];
    const prompt = [
      ...recapOf(await turn.history()),
      ...parts.map((part) => blockOf(part, can.promptCapabilities)),
      ...(turn.outputSchema ? [textBlock(requestFor(turn.outputSchema))] : []),
    ];
    const sessionId = await openSession(agent, can, turn.state.acpSession, { cwd, mcpServers });
    const listener = new Listener(turn, this.#settings, consent);
    turn.signal.throwIfAborted();
    this.#prompting = { sessionId, listener };
    const stopReason = await this.#prompt({ sessionId, prompt }, consent);
    this.#prompting = undefined;

    const text = listener.lastMessage;
    if (stopReason === 'refusal') return { text, refused: true };
    if (stopReason !== 'end_turn') throw new Error(`the ACP agent stopped early: ${stopReason}`);
    if (keepsSessions(can)) turn.state.acpSession = sessionId;
    else turn.remember({ user: textOf(parts), you: text });
    return { text, refused: false };
  }

  /** However an agent takes being stopped for a question, its turn has simply ended. */
  async #prompt(request: PromptRequest, consent: Consent): Promise<StopReason> {
    try {
      const response = await this.connection.agent.request('session/prompt', request);
      const usage = usageIn(response, `acp:${basename(this.#settings.command)}`);
      if (usage) this.#turn.addUsage(usage);
      const { stopReason } = response;
      if (!consent.question || stopReason === 'refusal') return stopReason;
    } catch (error) {
      if (!this.#isPausing) throw error;
    }
    return 'end_turn';
  }

  #pauseIfReady(): void {
    if (this.#isPausing || !this.#prompting?.listener.isReadyToPause) return;
    this.#isPausing = true;
    void this.cancel();
  }

  /** Asks the agent to stop, and hangs up on one that does not. */
  async cancel(): Promise<void> {
    const sessionId = this.#prompting?.sessionId;
    if (sessionId !== undefined) {
      this.connection.agent.notify('session/cancel', { sessionId }).catch(() => {});
      await grace();
    }
    this.connection.close();
  }
}

/** Starts the coding agent, has it answer one prompt, and ends it. */
export async function runPrompt(
  turn: Turn,
  settings: AcpSettings,
  prompt: Prompt,
): Promise<Answer> {
  const child = await Child.start(settings);
  const promptRun = new PromptRun(turn, settings, child);
  const { connection } = promptRun;
  const cancel = (): void => void promptRun.cancel();
  turn.signal.addEventListener('abort', cancel);
  // Its output can stay open after its death, in the hands of a process that it started.
  void child.ended.then(grace).then(() => connection.close());
  try {
    turn.signal.throwIfAborted();
    return await promptRun.run(prompt);
  } catch (error) {
    turn.signal.throwIfAborted();
    if (connection.signal.aborted) throw await child.death(error);
    if (!(error instanceof RequestError)) throw error;
    const details = error.data === undefined ? '' : ` ${JSON.stringify(error.data)}`;
    throw child.failure(`failed: ${error.message}${details}`);
  } finally {
    turn.signal.removeEventListener('abort', cancel);
    connection.close();
    await child.stop();
  }
}
