import type { VNode } from 'preact';
import { isPaused } from '../../../../machines/protocol/a2a.js';
import { Refusal } from '../state/api.js';
import { go, place, sheetOf } from '../state/place.js';
import { isWritable, listing, openTask } from '../state/state.js';

const focus = (selector: string): void => document.querySelector<HTMLElement>(selector)?.focus();

function move(by: number): void {
  const tasks = listing.value instanceof Refusal ? [] : (listing.value?.tasks ?? []);
  const open = tasks.findIndex(({ taskId }) => taskId === place.value.task);
  const index = Math.max(0, open + by);
  const task = tasks[index]?.taskId;
  if (!task) return;
  go({ task });
  focus(`.row:nth-of-type(${index + 1})`);
}

/** The box takes the focus when it is drawn for that view, unless it is there already. */
export function writeNewMessage(): void {
  go({ view: 'new', task: '' });
  focus('.composer textarea');
}

const IN_TASKS: Record<string, () => void> = {
  j: () => move(1),
  k: () => move(-1),
  '/': () => focus('search input'),
  a: () => focus('.composer textarea'),
};
const IN_THE_LIST: typeof IN_TASKS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  // Tab alone would have to pass every row on the way.
  ArrowRight: () => focus('.task'),
};

function commandFor(key: string, target: HTMLElement): (() => void) | undefined {
  const task = openTask.value;
  // Under a question, an N is far more likely the start of "no".
  const isAsked = task && 'state' in task && isPaused(task.state);
  if (key === 'n') return isWritable.value && !isAsked ? writeNewMessage : undefined;
  if (sheetOf(place.value)) return undefined;
  return IN_TASKS[key] ?? (target.matches('.row') ? IN_THE_LIST[key] : undefined);
}

export function onKey(event: KeyboardEvent): void {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  if (!(target instanceof HTMLElement) || ctrlKey || metaKey || altKey) return;
  if (target.closest('input, select, textarea, dialog')) {
    if (key === 'Escape') target.blur();
    return;
  }
  const command = commandFor(key, target);
  if (!command) return;
  event.preventDefault();
  command();
}

export function Keys(): VNode {
  return (
    <span class="keys">
      <span>
        <kbd>J</kbd> <kbd>K</kbd> next and previous
      </span>
      <span>
        <kbd>→</kbd> enter the task
      </span>
      <span>
        <kbd>/</kbd> filter
      </span>
      {isWritable.value && (
        <>
          <span>
            <kbd>A</kbd> answer
          </span>
          <span>
            <kbd>N</kbd> new message
          </span>
        </>
      )}
    </span>
  );
}
