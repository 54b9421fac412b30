import type { VNode } from 'preact';
import { urlOf } from '../state/api.js';
import { hrefOf, place, type Sheet, sheetOf } from '../state/place.js';
import { type Outage, outage, overview } from '../state/state.js';
import { Clock } from '../words.js';
import { Brand, Status } from './brand.js';

function Connection(): VNode {
  if (outage.value?.type === 'shutdown') return <Status tone="plain">Shut down</Status>;
  if (outage.value) return <Status tone="bad">Disconnected</Status>;
  if (!overview.value) return <Status tone="plain">Connecting</Status>;
  if (!overview.value.live) return <Status tone="plain">Read-only</Status>;
  return <Status tone="good">Live</Status>;
}

function Tab({ name, sheet }: { name: string; sheet?: Sheet }): VNode {
  return (
    <a
      href={hrefOf({ view: sheet ?? '', after: '' })}
      aria-current={sheet === sheetOf(place.value)}
    >
      {name}
    </a>
  );
}

export function Masthead(): VNode {
  const slots = outage.value ? undefined : overview.value?.live?.slots;
  return (
    <header class="masthead">
      <Brand subject={overview.value?.subject} set={overview.value?.set} />
      <nav class="tabs" aria-label="Views">
        <Tab name="Tasks" />
        <Tab name="Approvals" sheet="approvals" />
        <Tab name="Sessions" sheet="sessions" />
        <Tab name="Usage" sheet="usage" />
      </nav>
      {slots && (
        <>
          <label class="slots">
            <progress value={slots.inUse} max={slots.size} />
            <span>
              {slots.inUse} of {slots.size} slots<span class="wide"> in use</span>
            </span>
          </label>
          <a
            class="stately"
            href={urlOf('stately')}
            target="_blank"
            title="Loads Stately's hosted page. Only ids, states, event types and counters go to it."
          >
            Stately inspector ↗
          </a>
        </>
      )}
      <Connection />
    </header>
  );
}

function wordsOf(lost: Outage): string {
  switch (lost.type) {
    case 'shutdown':
      return 'The server was shut down.';
    case 'restart':
      return 'The server has restarted, so open the new URL that it printed.';
    case 'failure':
      return `Contact is lost: ${lost.why}. Trying again.`;
  }
}

export function Banner(): VNode | null {
  const [lost, last] = [outage.value, overview.value];
  if (!lost && !last?.live?.refusal) return null;
  return (
    <p class="banner" role="alert" data-tone={lost?.type === 'shutdown' ? 'plain' : 'bad'}>
      <strong>{lost ? wordsOf(lost) : `No new work is taken: ${last?.live?.refusal}.`}</strong>
      {lost && last && (
        <span>
          {' '}
          This page was last read at <Clock at={last.now} />.
        </span>
      )}
    </p>
  );
}
