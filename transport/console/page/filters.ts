import { read } from './api.js';
import { h, show } from './dom.js';
import { go, here, type Place } from './place.js';

type Field = 'principal' | 'context' | 'ticketRun';

/** The store indexes a ticket run across principals and contexts, and not within them. */
const CLEARS: Record<Field, Partial<Place>> = {
  principal: { ticketRun: '' },
  context: { ticketRun: '' },
  ticketRun: { principal: '', context: '' },
};

function box(label: string, take: (text: string) => void): HTMLInputElement {
  const input = h('input', {
    type: 'search',
    placeholder: label,
    'aria-label': label,
    spellcheck: 'false',
  });
  input.addEventListener('change', () => take(input.value.trim()));
  input.addEventListener('input', () => input.value || take(''));
  return input;
}

const boxFor = (field: Field, label: string): HTMLInputElement =>
  box(label, (text) => go({ ...(text && CLEARS[field]), [field]: text, before: '' }));

const boxes = {
  principal: boxFor('principal', 'Principal'),
  context: boxFor('context', 'Context'),
  ticketRun: boxFor('ticketRun', 'Ticket run'),
};

const opener = box('Open a task by id', (task) => {
  if (task) go({ task });
  opener.value = '';
});

const known = h('datalist', { id: 'principals' });
boxes.principal.setAttribute('list', known.id);
boxes.principal.addEventListener('focus', () => {
  read('principals').then(
    (principals) =>
      show(
        known,
        principals.map((value) => h('option', { value })),
      ),
    () => show(known),
  );
});

export const filters = h('search', {}, Object.values(boxes), opener, known);

export function fillFilters(): void {
  const place = here();
  for (const field of ['principal', 'context', 'ticketRun'] as const)
    boxes[field].value = place[field];
}
