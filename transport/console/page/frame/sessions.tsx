import type { ComponentChildren, VNode } from 'preact';
import { holdsSlot, type SessionRow, type Sessions, type SessionState } from '../../views.js';
import { ALL_TASKS, hrefOf } from '../state/place.js';
import { overview, sessions } from '../state/state.js';
import { SessionChart } from '../task/chart.js';
import { counted, Empty, number, TaskLink, Unread } from '../words.js';

const IN_WORDS: Partial<Record<SessionState, string>> = {
  waiting: 'waiting for a slot',
  restored: 'being recovered',
};

function Session({ principal, contextId, state, holder, queue, queued }: SessionRow): VNode {
  return (
    <li class="session">
      <div>
        <a href={hrefOf({ ...ALL_TASKS, principal, context: contextId, task: '' })}>{contextId}</a>
        <bdi class="quiet">{principal}</bdi>
      </div>
      <span class="badge" data-state={state}>
        {IN_WORDS[state] ?? state}
      </span>
      <dl>
        {holder && (
          <>
            <dt>Held by</dt>
            <dd>
              <TaskLink task={holder} />
            </dd>
          </>
        )}
        {queued > 0 && <dt>Queue</dt>}
        {queue.map((task) => (
          <dd key={task.taskId}>
            <TaskLink task={task} />
          </dd>
        ))}
        {queued > queue.length && <dd class="quiet">and {number(queued - queue.length)} more</dd>}
      </dl>
    </li>
  );
}

function Group(props: {
  name: string;
  rows: SessionRow[];
  children: ComponentChildren;
}): VNode | null {
  const { name, rows, children } = props;
  if (rows.length === 0) return null;
  return (
    <section aria-label={name}>
      <h2>{name}</h2>
      <p class="quiet">{children}</p>
      <ul class="card">
        {rows.map((row) => (
          <Session key={JSON.stringify([row.principal, row.contextId])} {...row} />
        ))}
      </ul>
    </section>
  );
}

function Busy({ sessions: rows, busy, stored, elsewhere, hasMoreElsewhere }: Sessions): VNode {
  const { slots, replica, others = 0 } = overview.value?.live ?? {};
  const replicas = [...new Set(elsewhere.flatMap((row) => row.replica ?? []))].toSorted();
  if (!slots) {
    return (
      <Empty heading={`${counted(stored, 'session')} stored`}>
        Queues and slots exist only in a running server.
      </Empty>
    );
  }
  return (
    <>
      <p class="quiet">
        {number(busy)} busy{replica && ` on this replica, ${replica},`} of {number(stored)} stored.
        A session runs one turn at a time, in order.
        {busy > rows.length &&
          ` The first ${rows.length} are shown: those that a task holds, then the longest queues.`}
      </p>
      {busy === 0 && (
        <Empty heading={others > 0 ? 'This replica is idle' : 'Every session is idle'}>
          One is listed here while it has a turn queued or running.
        </Empty>
      )}
      <Group name="Holding a slot" rows={rows.filter(({ state }) => holdsSlot(state))}>
        {slots.inUse} of {slots.size} in use (<code>--max-concurrency</code>).
      </Group>
      <Group name="Stuck" rows={rows.filter(({ state }) => state === 'stuck')}>
        The task has ended, but its agent ignores <code>turn.signal</code> and still runs. It has
        given its slot back. New tasks in its context fail until it returns or the server restarts.
      </Group>
      <Group name="Waiting" rows={rows.filter(({ holder }) => !holder)}>
        Free slots go round the principals in turn. Of several, none may hold them all.
      </Group>
      {replicas.map((name) => (
        <Group
          key={name}
          name={`On the replica ${name}`}
          rows={elsewhere.filter((row) => row.replica === name)}
        >
          As they are stored.{hasMoreElsewhere && ' There may be more.'} Its own console shows its
          slots, and what is stuck.
        </Group>
      ))}
      <SessionChart states={rows.map(({ state }) => state)} />
    </>
  );
}

export function SessionsView(): VNode {
  return (
    <main class="sheet sessions">
      <h1>Sessions</h1>
      {sessions.value ? <Busy {...sessions.value} /> : <Unread what="The sessions" />}
    </main>
  );
}
