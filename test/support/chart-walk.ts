import { type AnyStateMachine, type AnyStateNode, createActor, type InspectionEvent } from 'xstate';
import { getShortestPaths, getStateNodes } from 'xstate/graph';
import { ManualClock } from './clock.js';

export interface Edge {
  from: any;
  event: any;
  to: any;
  /** What the chart emitted on this event, and on all of the way before it. */
  effects: any[];
  earlier: any[];
}

interface Walk {
  events: (snapshot) => any[];
  inputs?: unknown[];
  /** A restored snapshot to set out from. */
  fromState?: any;
  serializeState?: (snapshot) => string;
}

const transitionsOf = (node: AnyStateNode) => [
  ...[...node.transitions.values()].flat(),
  ...(node.always ?? []),
];

/** The event that a state's timer sends, so that a walk can take an `after` transition. */
export const timersOf = (snapshot) =>
  snapshot._nodes.flatMap((node) => node.after.map(({ eventType }) => ({ type: eventType })));

/**
 * Finds every state that the events can reach, takes a live actor there, and tries each event on
 * it. `untaken` names the chart's transitions that none of this set off.
 */
export function walk(chart: AnyStateMachine, { inputs = [undefined], ...options }: Walk) {
  const taken = new Set<unknown>();
  const inspect = (seen: InspectionEvent) => {
    if (seen.type === '@xstate.microstep') for (const one of seen._transitions) taken.add(one);
  };

  function edgeAfter(input: unknown, path: any[], given): Edge {
    const actor = createActor(chart, {
      input,
      inspect,
      snapshot: options.fromState,
      clock: new ManualClock(),
    });
    const effects: unknown[] = [];
    actor.on('*', (effect) => effects.push(effect));
    actor.start();
    // States that serialise alike may count differently, so an event with a key is made anew.
    const here = (one) =>
      one.key ? options.events(actor.getSnapshot()).find(({ key }) => key === one.key) : one;
    for (const step of path) actor.send(here(step.event));
    const event = here(given);
    const [from, earlier] = [actor.getSnapshot(), effects.splice(0)];
    actor.send(event);
    const to = actor.getSnapshot();
    actor.stop();
    return { from, event, to, effects, earlier };
  }

  const edges = inputs.flatMap((input) =>
    getShortestPaths(chart, { ...options, input, stopWhen: ({ status }) => status !== 'active' })
      .filter(({ state }) => state.status === 'active')
      .flatMap(({ state, steps: [_start, ...path] }) =>
        options.events(state).map((event) => edgeAfter(input, path, event)),
      ),
  );
  const untaken = [chart.root, ...getStateNodes(chart.root)]
    .flatMap(transitionsOf)
    .flatMap((one, index) =>
      taken.has(one) ? [] : `${index}: ${one.source.id} on ${one.eventType || 'always'}`,
    );
  return { edges, untaken };
}

/** The innermost state's name. */
export function nameOf({ value }): string {
  return typeof value === 'string' ? value : nameOf({ value: Object.values(value)[0] });
}
