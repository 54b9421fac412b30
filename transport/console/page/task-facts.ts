import type { Link, TaskView } from '../views.js';
import { type Child, h } from './dom.js';
import { ALL_TASKS, hrefOf, type Place } from './place.js';

const RELATIONS = { parent: 'Parent', retryOf: 'Retry of', supersedes: 'Supersedes' };

function fact(name: string, ...value: Child[]): HTMLElement {
  return h('div', {}, h('dt', {}, name), h('dd', {}, value));
}

function filterBy(filter: Partial<Place>, text: string): HTMLElement {
  return h('a', { href: hrefOf({ ...ALL_TASKS, ...filter }), title: 'List its tasks' }, text);
}

/** A caller wrote the interface's URL, so it is named and never linked to. */
function link({ relation, taskId, agentInterface, stored }: Link): HTMLElement {
  return fact(
    RELATIONS[relation],
    stored
      ? h('a', { href: hrefOf({ task: taskId }), title: agentInterface }, taskId)
      : [taskId, h('span', { class: 'quiet' }, ` at ${agentInterface}`)],
  );
}

export function taskFacts({
  taskId,
  principal,
  contextId,
  ticketRunId,
  turn,
  links,
}: TaskView): HTMLElement {
  return h(
    'dl',
    { class: 'facts' },
    fact('Task', taskId),
    fact('Principal', filterBy({ principal }, principal)),
    fact('Context', filterBy({ principal, context: contextId }, contextId)),
    fact('Turn', String(turn)),
    ticketRunId && fact('Ticket run', filterBy({ ticketRun: ticketRunId }, ticketRunId)),
    links.map(link),
  );
}
