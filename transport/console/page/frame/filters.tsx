import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import { stateName, TASK_STATES } from '../../../../machines/protocol/a2a.js';
import { read } from '../state/api.js';
import { go, hrefOf, place } from '../state/place.js';
import { counts } from '../state/state.js';
import { number, stateWords } from '../words.js';

/** The store indexes a ticket run across principals and contexts, and not within them. */
const FIELDS = {
  principal: { label: 'Principal', clears: { ticketRun: '' } },
  context: { label: 'Context', clears: { ticketRun: '' } },
  ticketRun: { label: 'Ticket run', clears: { principal: '', context: '' } },
};

/** It filters as it is typed in, so that no later click can find it half applied. */
function Field(props: { field: keyof typeof FIELDS; list?: string; onFocus?: () => void }): VNode {
  const { field, ...more } = props;
  const { label, clears } = FIELDS[field];
  return (
    <input
      {...more}
      type="text"
      placeholder={label}
      aria-label={label}
      spellcheck={false}
      autocapitalize="off"
      value={place.value[field]}
      onInput={({ currentTarget: { value } }) =>
        go({ ...(value && clears), [field]: value, before: '' }, 'replaceState')
      }
    />
  );
}

function open(input: HTMLInputElement): void {
  const task = input.value.trim().toLowerCase();
  if (task) go({ task });
  input.value = '';
}

export function Filters(): VNode {
  const principals = useSignal<string[]>([]);
  const suggest = async (): Promise<void> => {
    principals.value = await read('principals').catch(() => []);
  };
  return (
    <search>
      <Field field="principal" list="principals" onFocus={() => void suggest()} />
      <Field field="context" />
      <Field field="ticketRun" />
      <input
        type="text"
        placeholder="Open a task by id"
        aria-label="Open a task by id"
        spellcheck={false}
        onKeyDown={({ key, currentTarget }) => key === 'Enter' && open(currentTarget)}
      />
      <datalist id="principals">
        {principals.value.map((principal) => (
          <option key={principal} value={principal} />
        ))}
      </datalist>
    </search>
  );
}

function StateLink(props: { state: string; name: string; count?: number }): VNode {
  const { state, name, count } = props;
  return (
    <a
      href={hrefOf({ state, before: '' })}
      class={count ? undefined : 'none'}
      data-state={state}
      aria-current={state === place.value.state}
    >
      <span>{name}</span> <b>{count !== undefined && number(count)}</b>
    </a>
  );
}

/** Each state keeps its place, whatever its count, so that none moves from under the pointer. */
export function States(): VNode {
  const known = counts.value && new Map(counts.value);
  const total = counts.value?.reduce((sum, [, count]) => sum + count, 0);
  return (
    <nav class="states" aria-label="States">
      <StateLink state="" name="all" count={total} />
      {TASK_STATES.map((state) => (
        <StateLink
          key={state}
          state={stateName(state)}
          name={stateWords(state)}
          count={known?.get(state)}
        />
      ))}
    </nav>
  );
}
