import type { VNode } from 'preact';
import type { Spending, Spent, Usage } from '../../views.js';
import { go, hrefOf, type Place, place } from '../state/place.js';
import { usage } from '../state/state.js';
import { counted, Empty, Found, number } from '../words.js';

/** A phone has no room for the minor ones. */
const COLUMNS: { count: Exclude<keyof Spent, 'name'>; label: string; isMinor?: boolean }[] = [
  { count: 'calls', label: 'Calls' },
  { count: 'inputTokens', label: 'Input', isMinor: true },
  { count: 'cachedInputTokens', label: 'of it cached', isMinor: true },
  { count: 'outputTokens', label: 'Output', isMinor: true },
  { count: 'reasoningTokens', label: 'of it reasoning', isMinor: true },
  { count: 'totalTokens', label: 'Tokens' },
];

function Table(props: {
  by: string;
  spending: Spending;
  only: (name: string) => Partial<Place>;
}): VNode {
  const { by, spending, only } = props;
  const { sums, count: all } = spending;
  const most = Math.max(1, ...sums.map(({ totalTokens }) => totalTokens));
  return (
    <section class="card" aria-label={by}>
      <table>
        <thead>
          <tr>
            <th>{by}</th>
            {COLUMNS.map(({ label, isMinor }) => (
              <th key={label} data-minor={isMinor}>
                {label}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {sums.map((sum) => (
            <tr key={sum.name}>
              <th>
                <a href={hrefOf(only(sum.name))} title="Count only this">
                  <bdi>{sum.name}</bdi>
                </a>
                <progress value={sum.totalTokens} max={most} aria-hidden />
              </th>
              {COLUMNS.map(({ count, isMinor }) => (
                <td key={count} data-minor={isMinor}>
                  {number(sum[count])}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {all > sums.length && <p class="quiet">and {number(all - sums.length)} more</p>}
    </section>
  );
}

function Sums({ since, until, total, principals, models, days }: Usage): VNode {
  const period = since === until ? `on ${since}` : `from ${since} to ${until}`;
  if (days.count === 0) {
    return (
      <Empty heading={`Nothing was counted ${period}`}>
        A profile counts its calls of a model. Your own agent does with <code>turn.addUsage</code>.
      </Empty>
    );
  }
  return (
    <>
      <p class="total">
        <b>{counted(total.totalTokens, 'token')}</b> in {counted(total.calls, 'call')}, {period}
      </p>
      <Table by="Principal" spending={principals} only={(spender) => ({ spender })} />
      <Table by="Model" spending={models} only={(model) => ({ model })} />
      <Table by="Day" spending={days} only={(day) => ({ since: day, until: day })} />
    </>
  );
}

function Day({ field, label }: { field: 'since' | 'until'; label: string }): VNode {
  return (
    <label>
      {label}
      <input
        type="date"
        value={place.value[field]}
        onInput={({ currentTarget: { value } }) => go({ [field]: value }, 'replaceState')}
      />
    </label>
  );
}

function Choice(): VNode {
  const { spender, model, since, until } = place.value;
  const only = [spender, model].filter(Boolean).join(' with ');
  return (
    <search>
      <Day field="since" label="From" />
      <Day field="until" label="To" />
      {only && <bdi class="named">Only {only}</bdi>}
      {(only || since || until) && (
        <a href={hrefOf({ spender: '', model: '', since: '', until: '' })}>Clear</a>
      )}
    </search>
  );
}

export function UsageView(): VNode {
  return (
    <main class="sheet usage">
      <h1>Usage</h1>
      <p class="quiet">
        Calls of models, by days of UTC. Click a name or a day to count only that.
      </p>
      <Choice />
      <Found what="The usage" found={usage.value}>
        {(found) => <Sums {...found} />}
      </Found>
    </main>
  );
}
