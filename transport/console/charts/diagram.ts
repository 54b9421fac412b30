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

/** All the transitions from one state to another. */
export interface Arrow {
  from: string;
  to: string;
  events: string[];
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

/** A guard that is a function, or is put together from others, has no name to show. */
function conditionOf(guard: AnyTransitionDefinition['guard']): string | undefined {
  if (typeof guard === 'function') return '…';
  if (typeof guard !== 'object') return guard;
  return [guard.type, ...Object.values(guard.params ?? {})].join(' ');
}

/** An event that XState itself names says little, so it is shortened and given its condition. */
function labelOf({ eventType, guard }: AnyTransitionDefinition): string {
  if (eventType !== '' && !eventType.startsWith('xstate.')) return eventType;
  const [, kind = 'always', delay] = eventType.split('.');
  const condition = conditionOf(guard);
  return [kind, kind === 'after' && delay, condition && `[${condition}]`].filter(Boolean).join(' ');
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
    const events = all.filter(({ target }) => target?.includes(to)).map(labelOf);
    return { from: node.id, to: to.id, events: [...new Set(events)] };
  });
  return [...node.children.flatMap((child) => arrowsOf(child, all)), ...arrows];
}

export function diagramOf(chart: AnyStateMachine): Diagram {
  const graph = toDirectedGraph(chart);
  return { root: boxOf(graph), arrows: arrowsOf(graph, []) };
}
