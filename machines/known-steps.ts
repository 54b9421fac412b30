import {
  type AnyActorScope,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  type EventFromLogic,
  type ExecutableActionObject,
  initialTransition,
  transition,
} from 'xstate';
import { propertyOf } from './protocol/errors.js';

/** How many events into an actor's life its steps are remembered. A simple task takes four. */
const DEPTH = 5;

type Action = (scope: AnyActorScope, event: AnyEventObject) => void;

interface Step {
  next: AnyMachineSnapshot;
  actions: Action[];
}

interface Place {
  depth: number;
  persisted: unknown;
  steps: Map<string, Step>;
}

/** What XState itself would do for one of the three kinds of action that the charts have. */
function replayOf({ type, params }: ExecutableActionObject, gist: AnyEventObject): Action[] {
  const { event, delay, id, sendId } = params as {
    event: AnyEventObject;
    delay?: number;
    id?: string;
    sendId: string;
  };
  switch (type) {
    case 'xstate.emit':
      return propertyOf(event, 'cause') === gist
        ? [({ emit }, cause) => emit({ ...event, cause })]
        : [({ emit }) => emit(event)];
    case 'xstate.raise':
      return Number.isFinite(delay)
        ? [({ system, self }) => system.scheduler.schedule(self, self, event, delay ?? 0, id)]
        : [];
    case 'xstate.cancel':
      return [({ system, self }) => system.scheduler.cancel(self, sendId)];
    default:
      throw new TypeError(`a step with the action ${type} cannot be remembered`);
  }
}

/**
 * The same chart, but quicker. Most actors live through the same few steps, and to work them out
 * anew for each took a fifth of a short task's time, so each is worked out once and replayed.
 *
 * `gistOf` gives all that the chart may decide on. The rest of an event can only be passed on,
 * whole, as the `cause` of something emitted.
 */
export function withKnownSteps<Chart extends AnyStateMachine>(
  chart: Chart,
  gistOf: (event: EventFromLogic<Chart>) => AnyEventObject = (event) => event,
): Chart {
  const plain: AnyStateMachine = chart;
  const [initial] = initialTransition(plain);
  const known = new Map<AnyMachineSnapshot, Place>();

  function remember(snapshot: AnyMachineSnapshot, depth: number): void {
    known.set(snapshot, {
      depth,
      persisted: plain.getPersistedSnapshot(snapshot),
      steps: new Map(),
    });
  }

  function learn(from: AnyMachineSnapshot, gist: AnyEventObject, depth: number): Step {
    const [next, actions] = transition(plain, from, gist);
    if (depth < DEPTH && !known.has(next)) remember(next, depth);
    return { next, actions: actions.flatMap((action) => replayOf(action, gist)) };
  }

  remember(initial, 0);
  return Object.assign(chart.provide({}) as Chart, {
    getInitialSnapshot: () => initial,
    getPersistedSnapshot: (snapshot: AnyMachineSnapshot) =>
      known.get(snapshot)?.persisted ?? plain.getPersistedSnapshot(snapshot),
    transition(from: AnyMachineSnapshot, event: EventFromLogic<Chart>, scope: AnyActorScope) {
      const here = known.get(from);
      if (!here) return plain.transition(from, event, scope);
      const gist = gistOf(event);
      const key = Object.values(gist).join();
      const step = here.steps.get(key) ?? learn(from, gist, here.depth + 1);
      here.steps.set(key, step);
      scope.defer(() => step.actions.forEach((action) => action(scope, event)));
      return step.next;
    },
  });
}
