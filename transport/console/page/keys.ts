export const KEYS =
  'Keys: J and K go through the list, → enters the task, / filters, and N writes a new message.';

function move(by: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>('.tasks:not([hidden]) .row')];
  const focused = rows.findIndex((row) => row === document.activeElement);
  const at = focused >= 0 ? focused : rows.findIndex((row) => row.hasAttribute('aria-current'));
  const row = rows[Math.max(0, at + by)];
  row?.focus();
  row?.click();
}

const ANYWHERE: Record<string, () => void> = {
  j: () => move(1),
  k: () => move(-1),
  n: () => document.querySelector<HTMLElement>('#new-message:not([hidden])')?.click(),
  '/': () => document.querySelector<HTMLElement>('search input')?.focus(),
};
const IN_THE_LIST: typeof ANYWHERE = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  // Tab alone would have to pass every row on the way.
  ArrowRight: () => document.querySelector<HTMLElement>('.task')?.focus(),
};

export function onKey(event: KeyboardEvent): void {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (!(target instanceof HTMLElement) || ctrlKey || metaKey || altKey) return;
  if (target.matches('input, textarea')) {
    if (key === 'Escape') target.blur();
    return;
  }
  const command = ANYWHERE[key] ?? (target.matches('.row') ? IN_THE_LIST[key] : undefined);
  if (!command) return;
  event.preventDefault();
  command();
}
