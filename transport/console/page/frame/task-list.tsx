import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { Listing, TaskRow } from '../../views.js';
import { hrefOf, place } from '../state/place.js';
import { isWritable, listing } from '../state/state.js';
import { Ago, Badge, Empty, Found, shortId, titleOf } from '../words.js';
import { Filters, States } from './filters.js';
import { writeNewMessage } from './keys.js';

function Row({ task }: { task: TaskRow }): VNode {
  const { taskId, state, principal, statusAt } = task;
  const row = useRef<HTMLAnchorElement>(null);
  const isOpen = taskId === place.value.task;
  useEffect(() => {
    if (isOpen) row.current?.scrollIntoView({ block: 'nearest' });
  }, [isOpen]);
  return (
    <a ref={row} class="row" href={hrefOf({ task: taskId })} aria-current={isOpen}>
      <bdi class="title">{titleOf(task)}</bdi>
      <Ago at={statusAt} />
      <span class="about">
        <Badge state={state} />
        <bdi>{principal}</bdi>
      </span>
      <code>{shortId(taskId)}</code>
    </a>
  );
}

function Nothing(): VNode {
  const { state, principal, context, ticketRun, before } = place.value;
  return state || principal || context || ticketRun || before ? (
    <Empty heading="No task matches">
      A name, a context or a ticket run must be given in full.
    </Empty>
  ) : (
    <Empty heading="No tasks yet">They appear here as soon as they are stored.</Empty>
  );
}

function Rows({ tasks, newer, older }: Listing): VNode {
  return (
    <>
      <div class="rows">
        {tasks.map((task) => (
          <Row key={task.taskId} task={task} />
        ))}
        {tasks.length === 0 && <Nothing />}
      </div>
      {(newer ?? older) !== undefined && (
        <nav class="pages" aria-label="Pages">
          {newer && <a href={hrefOf({ before: '' })}>Newest</a>}
          {newer !== undefined && <a href={hrefOf({ before: newer })}>← Newer</a>}
          {older && (
            <a class="onward" href={hrefOf({ before: older })}>
              Older →
            </a>
          )}
        </nav>
      )}
    </>
  );
}

export function TaskList(): VNode {
  return (
    <aside class="list" aria-label="Tasks">
      <header>
        <h2>Tasks</h2>
        {isWritable.value && <button onClick={writeNewMessage}>New message</button>}
      </header>
      <Filters />
      <States />
      <Found what="This list" found={listing.value}>
        {(found) => <Rows {...found} />}
      </Found>
    </aside>
  );
}
