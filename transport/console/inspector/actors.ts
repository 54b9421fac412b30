import type { AnyActorRef, InspectionEvent } from 'xstate';
import { clientActors } from '../../client/actor-channel.js';

export type Watcher = (event: InspectionEvent) => void;

/** What an actor says when it is made, and where it stands, for a watcher who came too late. */
export function introductionOf(
  actorRef: AnyActorRef,
  rootId = actorRef.sessionId,
): InspectionEvent[] {
  const [event, snapshot] = [{ type: 'xstate.init' }, actorRef.getSnapshot()];
  return [
    { type: '@xstate.actor', actorRef, rootId },
    { type: '@xstate.snapshot', actorRef, rootId, event, snapshot },
    ...Object.values<AnyActorRef>(snapshot.children ?? {}).flatMap((child) =>
      introductionOf(child, rootId),
    ),
  ];
}

/** Where the process's actors report. It keeps no events: without a watcher they go nowhere. */
export class Actors {
  readonly #watchers = new Set<Watcher>();
  readonly #clients = new Set<AnyActorRef>();

  constructor() {
    clientActors.subscribe((actor) => this.#adopt(actor as AnyActorRef));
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
