import { createInspector, type StatelyInspectionEvent } from '@statelyai/inspect';
import type { AnyActorRef, InspectionEvent } from 'xstate';
import { type Actors, introductionOf } from './actors.js';
import { allowed } from './allowlist.js';

/** The library's default would cut the definitions of the charts short. */
const DEFINITION_DEPTH = 20;

/**
 * Tells one viewer of the actors that are alive, and then of all that happens, in Stately's
 * events. Returns the way to stop.
 */
export function feedStately(
  actors: Actors,
  serverActors: AnyActorRef[],
  send: (event: StatelyInspectionEvent) => void,
): () => void {
  let count = 0;
  const { inspect } = createInspector(
    { send },
    {
      serialize: (event) => allowed(event, String(++count)),
      serializationDepthLimit: DEFINITION_DEPTH,
    },
  );
  const tell = (event: InspectionEvent): void => inspect.next?.(event);
  for (const actor of [...serverActors, ...actors.clients()]) introductionOf(actor).forEach(tell);
  return actors.watch(tell);
}
