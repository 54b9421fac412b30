import { fromCallback, fromPromise } from 'xstate';
import { isActive, type SendMessageRequest } from '../../machines/protocol/a2a.js';
import { STREAM_REPLAY_URI } from '../../machines/protocol/agent-card.js';
import {
  type Abilities,
  type ClientChart,
  clientChart,
  type Sighting,
  type StreamNews,
} from '../../machines/client.js';
import type { TaskView } from '../../machines/client-view.js';
import type { Discovery } from './discovery.js';
import { requestFor } from './message.js';
import type { Peer, PeerEvent, PeerStream } from './peer.js';
import { endedEarly, tooLarge } from './setbacks.js';
import type { Expectation } from './structured.js';

/** What one call is to do. */
export type Plan = { name: string; taskId?: string } & (
  | { goal: 'send' | 'start'; draft: SendMessageRequest; expectation?: Expectation }
  | { goal: 'watch' }
  | { goal: 'request'; request(signal: AbortSignal): Promise<void> }
);

/** The I/O of one call. It does what the chart asks, when the chart asks, and decides nothing. */
export class CallIo {
  readonly #plan: Plan;
  readonly #discovery: Discovery;
  readonly #view: TaskView;
  readonly #maxBytes: number;
  /** Set by `discover`, which the chart runs first. */
  #peer!: Peer;
  #request!: SendMessageRequest;
  #abilities: Abilities = { streams: false, replays: false, dedupes: false };
  #connection = new AbortController();
  #stream?: PeerStream;
  #lastEventId?: string;
  readonly #artifactBytes = new Map<string, number>();
  #totalBytes = 0;

  constructor(plan: Plan, discovery: Discovery, view: TaskView, maxBytes: number) {
    this.#plan = plan;
    this.#discovery = discovery;
    this.#view = view;
    this.#maxBytes = maxBytes;
  }

  chart(): ClientChart {
    const plan = this.#plan;
    return clientChart.provide({
      actors: {
        discover: fromPromise(({ signal }) => this.#discover(signal)),
        recall: fromPromise(({ signal }) => this.#recall(signal)),
        rediscover: fromPromise(({ signal }) => this.#rediscover(signal)),
        reread: fromPromise(({ signal }) => this.#reread(signal)),
        send: fromPromise(({ input }) => this.#send(input.streams)),
        subscribe: fromPromise(() => this.#subscribe()),
        listen: fromCallback(({ sendBack }) => {
          void this.#listen(sendBack);
          return () => this.hangUp();
        }),
        poll: fromPromise(({ signal }) => this.#poll(signal)),
        request: fromPromise(async ({ signal }) => {
          if (plan.goal === 'request') await plan.request(signal);
        }),
      },
    });
  }

  /** Closes the connection that `send` or `subscribe` opened. */
  hangUp(): void {
    this.#connection.abort();
  }

  get #taskId(): string {
    return this.#view.task?.id ?? this.#plan.taskId ?? '';
  }

  async #discover(signal: AbortSignal): Promise<Abilities> {
    const plan = this.#plan;
    if (plan.goal === 'request') {
      await this.#discovery.card(signal);
      return this.#abilities;
    }
    const peer = (this.#peer = await this.#discovery.peer(signal));
    const streams = peer.streams && plan.goal !== 'start';
    if (plan.goal !== 'watch') {
      this.#request = requestFor(peer, plan.draft, plan.expectation);
    }
    this.#view.keepsProgressApart = peer.isTroupe;
    const replays = streams && peer.extension(STREAM_REPLAY_URI) !== undefined;
    return (this.#abilities = { streams, replays, dedupes: peer.dedupes });
  }

  async #recall(signal: AbortSignal): Promise<void> {
    const task = await this.#peer.getTask({ id: this.#taskId }, signal);
    const { message } = this.#request;
    // A server must infer the context from the task, but the Python SDK makes up another.
    if (task.contextId) message.contextId ??= task.contextId;
    this.#view.recall(task, message.messageId);
  }

  /** The request stays as it was made: a peer takes any change to it for another message. */
  async #rediscover(signal: AbortSignal): Promise<Pick<Abilities, 'dedupes'>> {
    this.#discovery.forget();
    this.#peer = await this.#discovery.peer(signal);
    return { dedupes: this.#peer.dedupes };
  }

  async #reread(signal: AbortSignal): Promise<{ hasMovedOn: boolean }> {
    const task = await this.#peer.getTask({ id: this.#taskId }, signal);
    return { hasMovedOn: this.#view.hasMovedOn(task, this.#request.message.messageId) };
  }

  async #send(streams: boolean): Promise<Sighting> {
    const { signal } = this.#connection;
    const stream = await this.#peer.send(this.#request, streams, signal);
    this.#stream = stream;
    // Not `for await`, which would close the stream on leaving.
    for (let next = await stream.next(); !next.done; next = await stream.next()) {
      signal.throwIfAborted();
      if (next.value) return this.#take(next.value);
    }
    throw endedEarly();
  }

  async #subscribe(): Promise<void> {
    this.#connection = new AbortController();
    const after = this.#abilities.replays ? this.#lastEventId : undefined;
    this.#stream = await this.#peer.subscribe(this.#taskId, after, this.#connection.signal);
  }

  async #listen(tell: (news: StreamNews) => void): Promise<void> {
    const { signal } = this.#connection;
    try {
      for await (const event of this.#stream ?? []) {
        if (signal.aborted) return;
        tell(event ? { type: 'sighted', output: this.#take(event) } : { type: 'heard' });
      }
      // A message that closes a stream is the agent's answer, even if it made a task first.
      tell(
        this.#view.reply ? { type: 'sighted', output: this.#view.replied() } : { type: 'broke' },
      );
    } catch (error) {
      tell({ type: 'broke', error });
    }
  }

  async #poll(signal: AbortSignal): Promise<Sighting> {
    this.hangUp();
    const id = this.#taskId;
    // The history holds the caller's whole input, and is needed only where it holds the answer.
    let task = await this.#peer.getTask({ id, historyLength: 0 }, signal);
    if (!isActive(task.status.state) && !task.artifacts && !task.status.message && !task.history) {
      task = await this.#peer.getTask({ id }, signal);
    }
    signal.throwIfAborted();
    this.#lastEventId = undefined;
    return this.#view.takeRead(task);
  }

  #take({ response, id, size }: PeerEvent): Sighting {
    if ('artifactUpdate' in response) {
      const { artifact, append } = response.artifactUpdate;
      const before = this.#artifactBytes.get(artifact.artifactId) ?? 0;
      const after = append ? before + size : size;
      this.#artifactBytes.set(artifact.artifactId, after);
      this.#totalBytes += after - before;
    }
    if ('message' in response) this.#totalBytes += size;
    // The chart then reads the task, which is as large as its content and no larger.
    if (this.#totalBytes > this.#maxBytes) throw tooLarge('the stream', this.#maxBytes);
    this.#lastEventId = id;
    return this.#view.take(response);
  }
}
