import { type AnyStateMachine, type AnyStateNode, createActor } from 'xstate';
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
export function walk(
  chart: AnyStateMachine,
  options: { events: (snapshot) => any[]; input?: unknown; serializeState?: (snapshot) => string },
) {
  const taken = new Set<unknown>();
  const edges: Edge[] = [];
  for (const { state, steps } of getShortestPaths(chart, options)) {
    if (state.status !== 'active') continue;
    for (const event of options.events(state)) {
      const actor = createActor(chart, {
        input: options.input,
        clock: new ManualClock(),
        inspect: (seen) => {
          if (seen.type === '@xstate.microstep')
            for (const one of seen._transitions) taken.add(one);
        },
      });
      const effects: unknown[] = [];
      actor.on('*', (effect) => effects.push(effect));
      actor.start();
      for (const step of steps.slice(1)) actor.send(step.event);
      const [from, earlier] = [actor.getSnapshot(), effects.splice(0)];
      actor.send(event);
      edges.push({ from, event, to: actor.getSnapshot(), effects: [...effects], earlier });
      actor.stop();
    }
  }
  const untaken = [chart.root, ...getStateNodes(chart.root)]
    .flatMap(transitionsOf)
    .filter((transition) => !taken.has(transition))
    .map(({ source, eventType }) => `${source.id} on ${eventType || 'always'}`);
  return { edges, untaken };
}

/** The innermost state's name. */
export function nameOf({ value }): string {
  return typeof value === 'string' ? value : nameOf({ value: Object.values(value)[0] });
}
