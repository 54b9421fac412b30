import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { type DirectedGraphNode, toDirectedGraph } from 'xstate/graph';

/** A state as it is drawn. The root's id is the chart's name; the rest read `task.working.running`. */
export interface Box {
  id: string;
  name: string;
  final: boolean;
  initial?: string;
  children: Box[];
}

export interface Cause {
  event: string;
  condition?: string;
}

/** All the transitions from one state to another. */
export interface Arrow {
  from: string;
  to: string;
  causes: Cause[];
}

export interface Diagram {
  root: Box;
  arrows: Arrow[];
}

/** Stands for the root, whose transitions apply wherever the chart is. */
export const ANY_STATE = 'any state';

function boxOf({ id, stateNode, children }: DirectedGraphNode): Box {
  const initial = children.length > 0 ? stateNode.initial.target[0]?.id : undefined;
  const final = stateNode.type === 'final';
  return { id, name: stateNode.key, final, initial, children: children.map(boxOf) };
}

type Guard = AnyTransitionDefinition['guard'];

/** Every report of a task's agent has this guard, which only drops the late ones. */
const UNSAID = 'isCurrentRun';

/** XState's `and`, `or` and `not` are functions of those names. Any other has no name to show. */
function conditionOf(guard: Guard): string | undefined {
  if (guard === undefined || guard === UNSAID) return undefined;
  if (typeof guard === 'string') return guard;
  if (typeof guard === 'object')
    return [guard.type, ...Object.values(guard.params ?? {})].join(' ');
  const guards = 'guards' in guard ? (guard.guards as Guard[]) : undefined;
  const parts = guards?.flatMap((part) => conditionOf(part) ?? []);
  if (!parts) return '…';
  if (guard.name === 'not') return `not ${parts.join('')}`;
  return guard.name === 'or' ? `(${parts.join(' or ')})` : parts.join(' and ');
}

/** An event that XState itself names is shortened. */
function causeOf({ eventType, guard, source }: AnyTransitionDefinition): Cause {
  const [, kind = 'always', delay] = eventType.split('.');
  const isOwn = eventType !== '' && !eventType.startsWith('xstate.');
  const event = isOwn ? eventType : kind === 'after' ? `after ${delay}` : kind;
  const hasRivals = (source.transitions.get(eventType)?.length ?? 0) > 1;
  return { event, condition: conditionOf(guard) ?? (hasRivals ? 'otherwise' : undefined) };
}

/** Those with a target. The graph's edges lack the eventless ones. */
function transitionsOf({ stateNode, edges }: DirectedGraphNode): AnyTransitionDefinition[] {
  const all = [...edges.map(({ transition }) => transition), ...(stateNode.always ?? [])];
  return all.filter(({ target }) => target !== undefined);
}

/**
 * An arrow also names the events that its state inherits and that lead to the same place, so that
 * the arrow is true of every move between its two ends, whatever caused it.
 */
function arrowsOf(node: DirectedGraphNode, inherited: AnyTransitionDefinition[]): Arrow[] {
  const own = transitionsOf(node);
  const all = [...own, ...inherited];
  const targets = new Set<AnyStateNode>(own.flatMap(({ target }) => target ?? []));
  const arrows = Array.from(targets, (to) => {
    const causes = all.filter(({ target }) => target?.includes(to)).map(causeOf);
    return { from: node.id, to: to.id, causes };
  });
  return [...node.children.flatMap((child) => arrowsOf(child, all)), ...arrows];
}

export function labelsOf({ causes }: Arrow): string[] {
  const labels = causes.map(({ event, condition }) =>
    condition ? `${event} [${condition}]` : event,
  );
  return [...new Set(labels)];
}

export function diagramOf(chart: AnyStateMachine): Diagram {
  const graph = toDirectedGraph(chart);
  return { root: boxOf(graph), arrows: arrowsOf(graph, []) };
}
