import * as sdk from '@a2a-js/sdk';
import type { AgentExecutionEvent } from '@a2a-js/sdk/server';
import {
  type Artifact,
  isActive,
  isTerminal,
  type Json,
  type Message,
  type Part,
  type TaskStatus,
  textOf,
} from '../../../machines/protocol/a2a.js';
import { propertyOf, quote } from '../../../machines/protocol/errors.js';
import type { ArtifactInput, Turn } from '../../agent.js';

function endsTheTurn(status: TaskStatus | undefined): boolean {
  return !!status && (isTerminal(status.state) || status.state === 'TASK_STATE_INPUT_REQUIRED');
}

/** Passes what an executor publishes on to its turn, and works out how that turn ends. */
export class Relay {
  readonly #turn: Turn;
  #status?: TaskStatus;
  #reply?: Part[];
  #lastData?: Json;
  #final = false;

  constructor(turn: Turn) {
    this.#turn = turn;
  }

  /** What the executor wants authorised, if that is the last thing it said. */
  get awaitedAuthorization(): Part[] | undefined {
    const status = this.#status;
    return status?.state === 'TASK_STATE_AUTH_REQUIRED' ? status.message?.parts : undefined;
  }

  /** Whether the executor has had its last word, after which a throw changes nothing. */
  get isFinal(): boolean {
    return this.#final;
  }

  async pass(event: AgentExecutionEvent): Promise<void> {
    switch (event.kind) {
      case 'message':
        this.#reply = this.#noted((sdk.Message.toJSON(event.data) as Message).parts);
        this.#final = true;
        return;
      case 'task':
        for (const artifact of event.data.artifacts ?? []) await this.#output(artifact);
        this.#update(event.data.status);
        break;
      case 'statusUpdate':
        this.#update(event.data.status);
        this.#final = endsTheTurn(this.#status);
        break;
      case 'artifactUpdate': {
        const { artifact, append, lastChunk } = event.data;
        if (artifact) await this.#output(artifact, { append, lastChunk });
        break;
      }
      default:
        throw new Error(
          `the executor published an event of kind ${quote(String(propertyOf(event, 'kind')))}; ` +
            'make events with AgentEvent from @a2a-js/sdk 1',
        );
    }
    const { metadata = {} } = event.data;
    if (Object.keys(metadata).length > 0) this.#turn.setMetadata(metadata);
  }

  /** What `run` is to return. */
  outcome(): unknown {
    const turn = this.#turn;
    const status = this.#status;
    if (this.#reply) return turn.outputSchema ? this.#lastData : turn.reply(this.#reply);
    if (!status) throw new Error('the executor returned without publishing a task or a message');

    const parts = status.message?.parts;
    switch (status.state) {
      case 'TASK_STATE_COMPLETED':
        return turn.outputSchema ? this.#lastData : parts && turn.complete(parts);
      case 'TASK_STATE_INPUT_REQUIRED':
        return turn.inputRequired(parts ?? 'The agent needs more input.', status);
      case 'TASK_STATE_AUTH_REQUIRED':
        return turn.authRequired(parts ?? 'The agent needs authorisation.', status);
      case 'TASK_STATE_REJECTED':
        return turn.reject(parts ?? 'The agent declined the task.');
      case 'TASK_STATE_FAILED':
        throw new Error(textOf(parts ?? []));
      case 'TASK_STATE_CANCELED':
        throw new Error(`the executor canceled the task itself. ${textOf(parts ?? [])}`.trim());
      default:
        throw new Error(
          `the executor returned while its task was ${status.state ?? 'in no state'}; ` +
            'it must publish a final status or a pause first',
        );
    }
  }

  #update(published: sdk.TaskStatus | undefined): void {
    if (!published) return;
    const status = (this.#status = sdk.TaskStatus.toJSON(published) as TaskStatus);
    const parts = status.message?.parts;
    if (parts && isActive(status.state)) this.#turn.progress(parts);
    else this.#noted(parts);
  }

  async #output(published: sdk.Artifact, chunk?: Partial<ArtifactInput>): Promise<void> {
    const artifact = sdk.Artifact.toJSON(published) as Artifact;
    // Some executors close an artifact with a chunk of no parts, which the protocol does not allow.
    if (artifact.parts) await this.#turn.artifact({ ...artifact, ...chunk });
    this.#noted(artifact.parts);
  }

  #noted(parts: Part[] = [{ text: '' }]): Part[] {
    this.#lastData = parts.findLast(({ data }) => data !== undefined)?.data ?? this.#lastData;
    return parts;
  }
}
