import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import {
  isTerminal,
  stateName,
  type TaskState,
  textOf,
} from '../../../../machines/protocol/a2a.js';
import { type NumberedEvent, RESULT_NAME, type TaskEvent } from '../../../../machines/task-log.js';
import { cutTo } from '../../excerpts.js';
import { Badge, Clock, counted, duration, spelledOut } from '../words.js';

const ENTRIES_SHOWN = 50;
const ENTRY_CHARS = 300;

/** An event within a stay, or a run of like ones. Only progress is stored with its own time. */
interface Entry {
  text: string;
  at?: number;
  times: number;
}

/** The time that a task spent in one state. */
interface Stay {
  state: TaskState;
  from: number;
  until?: number;
  entries: Entry[];
}

function wordsOf(event: TaskEvent): string {
  if (!('status' in event)) {
    const name =
      'artifact' in event ? (event.artifact.name ?? event.artifact.artifactId) : RESULT_NAME;
    return `Wrote to ${name}`;
  }
  const { status, received, by, metadata } = event;
  if (received) return by ? `Received a message from ${by}` : 'Received a message';
  if (metadata && status.state === 'TASK_STATE_WORKING') {
    return `Set metadata: ${Object.keys(metadata).join(', ')}`;
  }
  return textOf(status.message?.parts ?? []);
}

function staysOf(log: NumberedEvent[]): Stay[] {
  const stays: Stay[] = [];
  for (const { event } of log) {
    const status = 'status' in event ? event.status : undefined;
    const at = status?.timestamp ? Date.parse(status.timestamp) : undefined;
    const last = stays.at(-1);
    const enters = status !== undefined && status.state !== last?.state;
    if (enters && last) last.until = at;
    const text = spelledOut(cutTo(ENTRY_CHARS, wordsOf(event)));
    if (enters) stays.push({ state: status.state, from: at ?? 0, entries: [] });

    const entries = stays.at(-1)?.entries ?? [];
    const previous = entries.at(-1);
    if (previous?.text === text) previous.times++;
    else if (text)
      entries.push({ text, at: enters || 'metadata' in event ? undefined : at, times: 1 });
  }
  return stays;
}

function Entries({ entries, from }: Stay): VNode {
  const hidden = entries.length - ENTRIES_SHOWN;
  return (
    <ul>
      {hidden > 0 && (
        <li>
          <i>{counted(hidden, 'earlier event')} not shown</i>
        </li>
      )}
      {entries.slice(-ENTRIES_SHOWN).map(({ text, at, times }, index) => (
        <li key={Math.max(0, hidden) + index}>
          <bdi>{text}</bdi>
          <span>
            {times > 1 && `× ${times} `}
            {at !== undefined && `+${duration(at - from)}`}
          </span>
        </li>
      ))}
    </ul>
  );
}

/** `now` is left out when nothing is known to be going on, so that no clock runs. */
export function Timeline({ log, now }: { log: NumberedEvent[]; now?: number }): VNode {
  const stays = useMemo(() => staysOf(log), [log]);
  const spans = stays.map(({ state, from, until = isTerminal(state) ? undefined : now }) =>
    until === undefined ? undefined : until - from,
  );
  const total = spans.reduce((sum: number, ms) => sum + (ms ?? 0), 0);
  return (
    <ol class="timeline card">
      {stays.map((stay, index) => {
        const ms = spans[index];
        return (
          <li key={index} data-state={stateName(stay.state)}>
            <div class="stay">
              <Badge state={stay.state} />
              <Clock at={stay.from} />
              {ms !== undefined && (
                <>
                  <progress value={ms} max={total || 1} aria-hidden />
                  <b>
                    {duration(ms)}
                    {stay.until === undefined && ' so far'}
                  </b>
                </>
              )}
            </div>
            <Entries {...stay} />
          </li>
        );
      })}
    </ol>
  );
}
