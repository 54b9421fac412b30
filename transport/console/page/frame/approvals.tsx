import type { VNode } from 'preact';
import type { ApprovalRow, Approvals } from '../../views.js';
import { ALL_TASKS, hrefOf, place } from '../state/place.js';
import { approvals } from '../state/state.js';
import { Empty, Found, HowToAnswer, Moment, spelledOut, TaskLink } from '../words.js';

function Approval(task: ApprovalRow): VNode {
  const { role, principal, statusAt, question } = task;
  return (
    <li class="approval">
      <dl>
        <dt>Role</dt>
        <dd>
          <bdi class="named">{role}</bdi>
        </dd>
        <dt>From</dt>
        <dd>
          <a href={hrefOf({ ...ALL_TASKS, principal, task: '' })}>
            <bdi>{principal}</bdi>
          </a>
        </dd>
        <dt>Since</dt>
        <dd>
          <Moment at={statusAt} />
        </dd>
        <dt>Task</dt>
        <dd>
          <TaskLink task={task} />
        </dd>
      </dl>
      <pre dir="auto">{spelledOut(question)}</pre>
    </li>
  );
}

function Pending({ approvals: rows, later }: Approvals): VNode {
  const { after } = place.value;
  const isWhole = !after && !later;
  return (
    <>
      {rows.length > 0 ? (
        <ul class="card">
          {rows.map((row) => (
            <Approval key={row.taskId} {...row} />
          ))}
        </ul>
      ) : (
        <Empty heading={isWhole ? 'No question waits for a role' : 'None on this page'}>
          {later && 'These paused tasks all wait for their own callers. Later ones may not.'}
        </Empty>
      )}
      {!isWhole && (
        <nav class="turns" aria-label="Pages">
          {after && <a href={hrefOf({ after: '' })}>← Longest waiting</a>}
          {later && <a href={hrefOf({ after: later })}>Later →</a>}
        </nav>
      )}
    </>
  );
}

export function ApprovalsView(): VNode {
  return (
    <main class="sheet approvals">
      <h1>Approvals</h1>
      <p class="quiet">
        The questions that wait for a role, the longest waiting first. <HowToAnswer />
      </p>
      <Found what="The approvals" found={approvals.value}>
        {(found) => <Pending {...found} />}
      </Found>
    </main>
  );
}
