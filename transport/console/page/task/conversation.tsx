/** A task's messages and artifacts, in the order that they began. */
import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import {
  appendChunk,
  type Artifact,
  isActive,
  type Part,
} from '../../../../machines/protocol/a2a.js';
import { artifactOf, type NumberedEvent } from '../../../../machines/task-log.js';
import { OPERATOR } from '../../views.js';
import { Copy, fileNameOf, Save, textIn } from '../content/files.js';
import { isProse, Parts } from '../content/parts.js';
import { Clock, spelledOut } from '../words.js';
import { answerIn } from './facts.js';

type Entry =
  | {
      from: 'Caller' | 'Operator' | 'Approver' | 'Agent' | 'Progress';
      parts: Part[];
      at?: string;
      who?: string;
    }
  | ({ from: 'Artifact' } & Artifact);

/** A piece of text goes on from the last, unless it says that it is another file. */
function goesOn({ parts: earlier }: Artifact, { parts: [next] }: Artifact): boolean {
  return (['filename', 'mediaType'] as const).every(
    (field) => next?.[field] === undefined || next[field] === earlier.at(-1)?.[field],
  );
}

function entriesOf(log: NumberedEvent[]): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  let progress: Entry | undefined;
  for (const { id, event } of log) {
    if ('status' in event) {
      const { state, message, timestamp: at } = event.status;
      const other = event.by === OPERATOR ? 'Operator' : 'Approver';
      const from = event.by ? other : 'Caller';
      const answer = answerIn({ id, event });
      const who = answer && `${answer.by} as ${answer.role}`;
      if (event.received)
        entries.set(`received ${id}`, { from, parts: event.received.parts, at, who });
      // Only a change of metadata leaves the last words of progress standing.
      if (state !== 'TASK_STATE_WORKING' || !event.metadata) progress = undefined;
      if (!message) continue;
      if (isActive(state)) progress = { from: 'Progress', parts: message.parts, at };
      else entries.set(`said ${id}`, { from: event.by ? from : 'Agent', parts: message.parts, at });
      continue;
    }
    const chunk = artifactOf(event);
    const key = `artifact ${chunk.artifactId}`;
    const earlier = event.append ? entries.get(key) : undefined;
    if (event.isGone) entries.delete(key);
    else if (earlier?.from === 'Artifact')
      appendChunk(earlier, chunk, { joinText: goesOn(earlier, chunk) });
    else entries.set(key, { from: 'Artifact', ...chunk, parts: [...chunk.parts] });
  }
  return progress ? entries.set('progress', progress) : entries;
}

function mediaTypeOf(parts: Part[]): string {
  if (parts.every(({ data }) => data !== undefined)) return 'application/json';
  if (parts.every((part) => isProse(part))) return 'text/markdown';
  return (parts.length === 1 && parts[0]?.mediaType) || 'text/plain';
}

function Said({ entry }: { entry: Entry }): VNode {
  const isRaw = useSignal(false);
  const { from, parts } = entry;
  const artifact = entry.from === 'Artifact' ? entry : undefined;
  const name = artifact && (artifact.name ?? artifact.artifactId);
  const written = parts.filter(({ raw, url }) => (raw ?? url) === undefined);
  const text = (): string => written.map(textIn).join('\n');
  // What a caller sent is shown as the agent got it.
  const isMarkdown = (artifact || from === 'Agent') && parts.some((part) => isProse(part, name));
  return (
    <article class={artifact ? 'artifact' : 'message'} data-from={from}>
      <header>
        <h3>
          <bdi>{spelledOut(name ?? from)}</bdi>
        </h3>
        {artifact?.description && <bdi class="description">{artifact.description}</bdi>}
        {'who' in entry && entry.who && <bdi class="quiet">{entry.who}</bdi>}
        {'at' in entry && entry.at && <Clock at={Date.parse(entry.at)} />}
        <span class="tools">
          {isMarkdown && (
            <button
              class="tool"
              aria-pressed={isRaw.value}
              onClick={() => (isRaw.value = !isRaw.value)}
            >
              Raw
            </button>
          )}
          {written.length > 0 && <Copy text={text} />}
          {name !== undefined && written.some(({ filename }) => !filename) && (
            <Save name={fileNameOf(name, mediaTypeOf(written))} content={text} />
          )}
        </span>
      </header>
      <Parts parts={parts} name={name} isRendered={isMarkdown && !isRaw.value} />
    </article>
  );
}

export function Conversation({ log }: { log: NumberedEvent[] }): VNode {
  return useMemo(
    () => (
      <section class="conversation">
        {Array.from(entriesOf(log), ([key, entry]) => (
          <Said key={key} entry={entry} />
        ))}
      </section>
    ),
    [log],
  );
}
