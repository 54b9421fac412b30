import assert from 'node:assert/strict';
import type fc from 'fast-check';
import { STREAM_REPLAY_URI } from '../../../machines/protocol/agent-card.js';
import { IDEMPOTENT_SEND_URI } from '../../../machines/protocol/extensions.js';
import { type Outlook, Setback } from '../../../machines/client.js';
import { TroupeError } from '../../../machines/protocol/errors.js';
import { deferred } from '../../../runtime/deferred.js';
import type { ManualClock } from '../../support/clock.js';

export const TASK_ID = 'task';
const RETRY_AFTER_MS = 3000;

/** How a request can fail, and what the client is able to tell of that. */
export const MISHAPS = {
  unreachable: { mayHaveArrived: false, retry: 'patiently' },
  throttled: { mayHaveArrived: false, retry: 'patiently', retryAfterMs: RETRY_AFTER_MS },
  refused: { mayHaveArrived: false, retry: 'never' },
  'request lost': { mayHaveArrived: true, retry: 'patiently' },
  'answer lost': { mayHaveArrived: true, retry: 'patiently' },
  'internal error': { mayHaveArrived: true, retry: 'briefly' },
} satisfies Record<string, Outlook>;

export type Mishap = keyof typeof MISHAPS;
export type Break = 'cut' | 'ends early' | 'goes silent' | 'heartbeat';

export interface Traits {
  streams: boolean;
  replays: boolean;
  dedupes: boolean;
  /** It goes on showing a pause for a while after the answer has come. */
  lags: boolean;
}

const setback = (mishap: Mishap) => new Setback(new TroupeError(mishap), MISHAPS[mishap]);

/**
 * The model: one remote task behind a bad network, in the shape of the client's `Peer`. It knows
 * what truly happened, of which the client sees only what gets through.
 */
export class Remote {
  readonly card;
  readonly violations: unknown[] = [];
  /** What befalls the next requests, one each. */
  mishaps: (Mishap | undefined)[] = [];
  state = 'none';
  text = '';
  sends = 0;
  /** How often the message has started work. */
  runs = 0;
  /** How the last send ended, as far as the client was told. */
  sendOutcome?: 'answered' | Mishap;
  /** A send before the last failed in such a way that it may have arrived. */
  hadDoubtfulSend = false;
  /** Another caller has answered the pause that the call is answering. */
  isOvertaken = false;
  /** The first send followed a read that was refused, so the client never saw the pause. */
  wasSentBlind = false;
  lastFailure?: { request: string; mishap: Mishap };
  /** The signal of each request in flight and each open stream. */
  readonly connections = new Set<AbortSignal>();
  readonly #traits: Traits;
  readonly #scheduler: fc.Scheduler;
  readonly #clock: ManualClock;
  readonly #log: object[] = [];
  readonly #history: object[] = [];
  #firstRequest?: string;
  #dedupes: boolean;
  #status: object = {};
  #notBefore = 0;
  #hasRefusedARead = false;
  #break?: Break;
  #changed = deferred();

  constructor(traits: Traits, scheduler: fc.Scheduler, clock: ManualClock) {
    this.#traits = traits;
    this.#dedupes = traits.dedupes;
    this.#scheduler = scheduler;
    this.#clock = clock;
    this.card = { capabilities: { streaming: traits.streams }, defaultOutputModes: ['text/plain'] };
  }

  get streams() {
    return this.#traits.streams;
  }

  get dedupes() {
    return this.#dedupes;
  }

  get isAtWork() {
    return this.state === 'working' || this.state === 'answered';
  }

  /** The last send has failed, and the call has not yet asked anything else. */
  get isBetweenSends() {
    return this.lastFailure?.request === 'send' && this.sendOutcome !== undefined;
  }

  /** As a restart with other settings would. */
  stopDeduping() {
    this.#dedupes = false;
  }

  overtake(state: string) {
    this.isOvertaken = true;
    this.become(state);
  }

  become(state: string) {
    this.state = state;
    const timestamp = new Date(this.#log.length).toISOString();
    this.#status = { state: `TASK_STATE_${state.toUpperCase()}`, timestamp };
    this.#append('statusUpdate', { status: this.#status });
  }

  write() {
    if (this.state !== 'working') this.become('working');
    const [piece, append] = [`${this.#log.length};`, this.text !== ''];
    this.text += piece;
    this.#append('artifactUpdate', { artifact: this.#artifact(piece), append });
  }

  breakStream(how: Break) {
    if (this.#break !== 'goes silent') this.#break = how;
    this.#changed.resolve();
  }

  extension(uri: string) {
    const declared = {
      [STREAM_REPLAY_URI]: this.#traits.replays,
      [IDEMPOTENT_SEND_URI]: this.#dedupes,
    };
    return declared[uri] ? { uri } : undefined;
  }

  request<T>(name: string, signal: AbortSignal, serve: () => T): Promise<T> {
    try {
      assert(![...this.connections].some((other) => !other.aborted), `${name} runs alone`);
      assert(this.#clock.now() >= this.#notBefore, `${name} honours Retry-After`);
    } catch (error) {
      this.violations.push(error);
    }
    return this.#travel(name, signal, serve);
  }

  getTask(_: unknown, signal: AbortSignal) {
    return this.request('get', signal, () => this.#snapshot());
  }

  async send(request: any, streams: boolean, signal: AbortSignal) {
    if (this.sends++ > 0) this.#checkResend(request);
    else this.wasSentBlind = this.lastFailure?.mishap === 'refused';
    this.#firstRequest ??= JSON.stringify(request);
    this.sendOutcome = undefined;
    const opening = await this.request('send', signal, () => {
      if (this.runs === 0 || !this.#dedupes) this.#run(request.message);
      return { task: this.#snapshot(), after: this.#log.length };
    }).catch((error) => {
      if (!signal.aborted) this.sendOutcome = error.message;
      throw error;
    });
    if (!signal.aborted) this.sendOutcome = 'answered';
    return this.#stream(opening, signal, streams);
  }

  async subscribe(_: string, lastEventId: string | undefined, signal: AbortSignal) {
    const opening = await this.request('subscribe', signal, () => {
      if (lastEventId) return { after: Number(lastEventId) };
      if (this.#isTerminal) throw setback('refused');
      return { task: this.#snapshot(), after: this.#log.length };
    });
    return this.#stream(opening, signal, true);
  }

  #checkResend(request: object) {
    const last = MISHAPS[this.sendOutcome!];
    this.hadDoubtfulSend ||= last?.mayHaveArrived;
    try {
      assert(last && last.retry !== 'never', `no resend after the send was ${this.sendOutcome}`);
      assert(this.#dedupes || !this.hadDoubtfulSend, 'a resend in doubt needs a peer that dedupes');
      assert.equal(JSON.stringify(request), this.#firstRequest, 'a resend is the same message');
      assert(!this.isOvertaken || this.#isTerminal, 'an answer never reaches a later question');
    } catch (error) {
      this.violations.push(error);
    }
  }

  #run(message: object) {
    if (this.#isTerminal) {
      this.lastFailure = { request: 'send', mishap: 'refused' };
      throw setback('refused');
    }
    this.runs++;
    this.#history.push(message);
    // No client could tell the old pause from a new one without having been shown it.
    if (this.#traits.lags && this.state !== 'none' && !this.#hasRefusedARead)
      this.state = 'answered';
    else this.become('working');
  }

  get #isTerminal() {
    return this.state === 'completed' || this.state === 'failed';
  }

  async #travel<T>(request: string, signal: AbortSignal, serve: () => T) {
    this.connections.add(signal);
    this.lastFailure = undefined;
    const mishap = this.mishaps.shift();
    await this.#delay(`${request} arrives`);
    const arrives = !mishap || mishap === 'answer lost' || mishap === 'internal error';
    const answer = arrives ? (async () => serve())() : undefined;
    await Promise.allSettled([answer, this.#delay(`${request} is answered`)]);
    this.connections.delete(signal);
    if (!mishap) return answer!;
    this.lastFailure = { request, mishap };
    if (mishap === 'refused') this.#hasRefusedARead = true;
    if (mishap === 'throttled') this.#notBefore = this.#clock.now() + RETRY_AFTER_MS;
    throw setback(mishap);
  }

  async *#stream({ task, after }: { task?: object; after: number }, signal, follows: boolean) {
    const event = (response: object, id: number) => ({ response, id: String(id), size: 1 });
    this.#break = undefined;
    if (follows) this.connections.add(signal);
    try {
      if (task) yield event({ task }, after);
      for (let sent = after; follows;) {
        if (!this.#break && sent === this.#log.length) {
          if (this.#isTerminal) return;
          await (this.#changed = deferred()).promise;
        }
        await this.#delay('an event arrives');
        signal.throwIfAborted();
        const how = this.#break as Break | undefined;
        if (how === 'cut') throw setback('answer lost');
        if (how === 'ends early') return;
        if (how === 'goes silent') await new Promise(() => {});
        this.#break = undefined;
        yield how === 'heartbeat' ? undefined : event(this.#log[sent]!, ++sent);
      }
    } finally {
      if (follows) this.connections.delete(signal);
    }
  }

  #delay(label: string) {
    return this.#scheduler.schedule(Promise.resolve(), label);
  }

  #append(kind: string, update: object) {
    this.#log.push({ [kind]: { taskId: TASK_ID, contextId: 'context', ...update } });
    this.#changed.resolve();
  }

  #artifact(text: string) {
    return { artifactId: 'result', parts: [{ text }] };
  }

  #snapshot() {
    const artifacts = this.text ? [this.#artifact(this.text)] : [];
    return {
      id: TASK_ID,
      contextId: 'context',
      status: this.#status,
      artifacts,
      history: [...this.#history],
    };
  }
}
