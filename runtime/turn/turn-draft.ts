import type { Json, JsonObject, Message } from '../../machines/protocol/a2a.js';
import { roleAskedBy } from '../../machines/protocol/approvals.js';
import { propertyOf } from '../../machines/protocol/errors.js';
import { OUTFITTER_KEY, type OwnLineage } from '../../machines/protocol/lineage.js';
import { type OutputEvent, RESULT_NAME } from '../../machines/task-log.js';
import type { Note, Report } from '../../machines/task-terms.js';
import type {
  CallerFacts,
  Carry,
  Checkpoint,
  SessionId,
  TurnInput,
} from '../../storage/records.js';
import { artifactInputOf, partsOf } from './agent-values.js';
import type { ArtifactInput, Content, Ending } from '../agent.js';
import { extendLineage, lineageMetadata, withEvidence } from '../extensions/outfitter.js';
import type { SchemaChecker } from '../extensions/schema-checker.js';
import {
  type OutputRequest,
  outputRequestOf,
  STRUCTURED_RESULT_NAME,
  structuredArtifact,
} from '../extensions/structured-output.js';
import type { Attachments } from '../tasks/journal.js';
import { copyJson, copyJsonObject } from '../json.js';
import type { Operator } from '../operator.js';
import { Outputs } from './outputs.js';
import type { Services } from '../services/services.js';
import { SessionDraft } from './session-draft.js';
import { type TaskUsage, usageIn } from './usage.js';

export interface TaskIdentity extends SessionId {
  taskId: string;
}

/** What starts a turn. */
export interface Prompt extends TurnInput {
  message: Message;
}

export interface TurnHost extends Services {
  schemas: SchemaChecker;
  events: Operator['events'];
}

/** A class, so that no JSON an agent passes on can be taken for an ending. */
export class ChosenEnding implements Ending {
  readonly ending: Ending['ending'];
  readonly content: Content;
  readonly memo: unknown;

  constructor(ending: Ending['ending'], content: Content, memo?: unknown) {
    this.ending = ending;
    this.content = content;
    this.memo = memo;
  }
}

/** How a turn ended: the event for the chart, and what to commit beside it if the chart agrees. */
export interface Outcome extends Attachments {
  report: Report;
}

/** All that one turn starts from and has done so far. */
export class TurnDraft {
  readonly session: SessionDraft;
  readonly outputs: Outputs;
  readonly memo: Json | undefined;
  /** As of the last message that the task's own principal sent. */
  readonly caller: CallerFacts;
  readonly output: OutputRequest | undefined;
  lineage: OwnLineage;
  /** Of the whole task so far. */
  usage: TaskUsage = {};
  /** For artifacts of both kinds. */
  newId: (content?: string) => string;
  /** To be carried through a pause. */
  firstInput?: TurnInput;
  readonly #host: TurnHost;
  readonly #principal: string;

  constructor(
    host: TurnHost,
    identity: TaskIdentity,
    number: number,
    prompt: Prompt,
    { checkpoint, carry }: { checkpoint: Checkpoint; carry?: Carry },
    failTask: (error: unknown) => void,
  ) {
    const { limits } = host;
    const newId = (content?: string): string => this.newId(content);
    const lineage = carry?.lineage ?? prompt.lineage;
    if (!lineage) throw new Error('what this task saved when it paused is missing');
    this.#host = host;
    this.#principal = identity.principal;
    this.newId = host.newId;
    this.firstInput = carry?.firstInput;
    this.session = new SessionDraft({ ...host, newId }, identity, checkpoint, failTask);
    this.outputs = new Outputs(number, carry, limits, newId);
    this.memo = carry?.memo;
    this.caller = prompt.caller ?? carry?.caller ?? { roles: [], claims: {} };
    this.output = outputRequestOf(prompt.request, carry?.output, limits.maxSchemaBytes);
    this.lineage = prompt.claimed ? extendLineage(lineage, prompt.claimed) : lineage;
  }

  /** Throws if the caller's schema cannot be used, or `data` does not fit it. */
  async checkSchema(data?: Json): Promise<void> {
    if (!this.output) return;
    await this.#host.schemas.check(this.#principal, {
      schemaJson: JSON.stringify(this.output.schema),
      maxBytes: this.#host.limits.maxSchemaBytes,
      dataJson: data === undefined ? undefined : JSON.stringify(data),
    });
  }

  artifact(given: unknown): OutputEvent[] {
    const input = artifactInputOf(given);
    if (this.output && input.name === STRUCTURED_RESULT_NAME) {
      throw new Error(`the artifact ${input.name} is made from what run returns; return the data`);
    }
    return this.outputs.artifact(input);
  }

  /** Under the key of the lineage an agent can add evidence, and change nothing else. */
  annotation(given: unknown): JsonObject {
    const metadata = copyJsonObject(given, 'metadata');
    this.usage = { ...this.usage, ...usageIn(metadata) };
    if (!(OUTFITTER_KEY in metadata)) return metadata;
    this.lineage = withEvidence(
      this.lineage,
      propertyOf(metadata[OUTFITTER_KEY], 'evidence') ?? [],
    );
    return { ...metadata, ...lineageMetadata(this.lineage) };
  }

  /** What the value that `run` returned means for the task. Throws if it cannot be used. */
  async outcomeOf(returned: unknown, state: unknown, memo?: Json): Promise<Outcome> {
    const chosen = returned instanceof ChosenEnding ? returned : undefined;
    const note: Note = chosen ? { parts: partsOf(chosen.content) } : {};
    if (chosen?.ending === 'authRequired' && roleAskedBy(note.parts) !== undefined) {
      throw new Error('turn.authRequired asks the caller; to ask a role, use turn.inputRequired');
    }
    if (chosen?.ending === 'reject') return { report: { type: 'reject', note } };

    const checkpoint = await this.session.change(state);
    if (chosen?.ending === 'inputRequired' || chosen?.ending === 'authRequired') {
      const type = chosen.ending === 'inputRequired' ? 'askForInput' : 'askForAuth';
      const outputs = this.outputs.finish();
      return { report: { type, outputs, note }, checkpoint, carry: this.#carry(memo) };
    }

    const result = chosen ? undefined : returned;
    const data = await this.#dataArtifact(result);
    const outputs = data
      ? [...this.outputs.finish(), ...this.outputs.artifact(data)]
      : this.outputs.finish(typeof result === 'string' ? result : undefined);
    const replied = chosen?.ending === 'reply' || undefined;
    return { report: { type: 'complete', outputs, note }, checkpoint, replied };
  }

  #carry(memo: Json | undefined): Carry {
    return {
      memo,
      artifactBytes: this.outputs.artifactBytes,
      lineage: this.lineage,
      caller: this.caller,
      firstInput: this.firstInput,
      output: this.output,
    };
  }

  async #dataArtifact(result: unknown): Promise<ArtifactInput | undefined> {
    if (!this.output && (result === undefined || typeof result === 'string')) return undefined;
    if (result === undefined) throw new Error('the agent returned no data for the output schema');
    const data = copyJson(result, "the agent's result");
    await this.checkSchema(data);
    if (this.output) return structuredArtifact(this.output, data);
    return { name: RESULT_NAME, parts: [{ data, mediaType: 'application/json' }], lastChunk: true };
  }
}
