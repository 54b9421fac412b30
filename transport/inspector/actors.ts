import { subscribe } from 'node:diagnostics_channel';
import type { AnyActorRef, InspectionEvent } from 'xstate';

export type Watcher = (event: InspectionEvent) => void;

/** What an actor says when it is made, and where it stands, for a watcher who came too late. */
export function introductionOf(actorRef: AnyActorRef): InspectionEvent[] {
  const rootId = actorRef.sessionId;
  const [event, snapshot] = [{ type: 'xstate.init' }, actorRef.getSnapshot()];
  return [
    { type: '@xstate.actor', actorRef, rootId },
    { type: '@xstate.snapshot', actorRef, rootId, event, snapshot },
  ];
}

/** Where the process's actors report. It keeps no events: without a watcher they go nowhere. */
export class Actors {
  readonly #watchers = new Set<Watcher>();
  readonly #clients = new Set<AnyActorRef>();

  constructor() {
    // The client's own channel, because an agent may have another copy of this package.
    subscribe('a2a-troupe:client-actor', (actor) => this.#adopt(actor as AnyActorRef));
  }

  /** For the `inspect` option of a server. */
  readonly inspect: Watcher = (event) => {
    for (const watcher of this.#watchers) watcher(event);
  };

  /** The client actors that are alive. */
  clients(): AnyActorRef[] {
    return [...this.#clients];
  }

  /** Returns the way to stop watching. */
  watch(watcher: Watcher): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  #adopt(actorRef: AnyActorRef): void {
    const forget = (): unknown => this.#clients.delete(actorRef);
    this.#clients.add(actorRef);
    actorRef.subscribe({ complete: forget, error: forget });
    actorRef.system.inspect(this.inspect);
    this.inspect({ type: '@xstate.actor', actorRef, rootId: actorRef.sessionId });
  }
}
