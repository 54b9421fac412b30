/** Why a task waits, or why it came to nothing. */
import type { ComponentChild, VNode } from 'preact';
import { type Part, stateName, type Task, textOf } from '../../../../machines/protocol/a2a.js';
import { withoutRole } from '../../../../machines/protocol/approvals.js';
import type { StepRow, Wait } from '../../views.js';
import { Parts } from '../content/parts.js';
import { hrefOf } from '../state/place.js';
import type { OpenTask } from '../state/reading.js';
import { hasReplicas, isWritable, now } from '../state/state.js';
import { counted, duration, HowToAnswer, Moment, number, TaskLink } from '../words.js';
import { Causes } from './causes.js';

type Reason = [heading: string, detail?: ComponentChild];

const FIRST_IS = {
  restored: 'is being recovered',
  idle: 'is about to start',
  waiting: 'is waiting for a slot',
  running: 'is running',
  stopping: 'has ended, but its agent has not stopped yet',
  stuck: 'has ended, but its agent will not stop',
};

const LACKS = {
  share: 'Its principal holds all that one may, and the rest are kept for others. ',
  memory: 'It is large, and waits for other large tasks to leave it the memory. ',
};

function reasonToWait(wait: Wait, { state, statusAt }: OpenTask): Reason {
  switch (wait.for) {
    case 'task':
      return [
        'Waiting for its turn in the session',
        <>
          It is behind <TaskLink task={wait.behind} />
          {wait.ahead === 1 ? ', which' : `. Of the ${counted(wait.ahead, 'task')} ahead, `}
          {wait.ahead > 1 && <TaskLink task={wait.first} />} {FIRST_IS[wait.session]}.
        </>,
      ];
    case 'slot':
      return [
        'Waiting for a slot',
        <>
          Slots in use: {wait.slots.inUse} of {wait.slots.size} (<code>--max-concurrency</code>).{' '}
          {wait.lacks && LACKS[wait.lacks]}
          <a href={hrefOf({ view: 'sessions' })}>See what holds them</a>.
        </>,
      ];
    case 'replica':
      return [
        'Waiting for a slot',
        wait.name
          ? `The replica ${wait.name} has its session.`
          : 'It goes to the first replica that has one free.',
      ];
    case 'caller': {
      const need = state === 'TASK_STATE_AUTH_REQUIRED' ? 'authorization' : 'input';
      const { deadline, role } = wait;
      const limit = deadline ? ` Unanswered, it fails in ${duration(deadline - now.value)}.` : '';
      if (role === undefined) {
        return [
          'Waiting for the caller',
          `The agent asked for ${need}, and holds no slot meanwhile.${limit}`,
        ];
      }
      return [
        `Waiting for someone with the role ${role}`,
        <>
          Since <Moment at={statusAt} />.{limit} <HowToAnswer />
        </>,
      ];
    }
    case 'steps':
      return [
        wait.until === undefined ? 'Waiting for a callback' : 'Waiting',
        isWritable.value
          ? 'It holds no slot meanwhile.'
          : 'It goes on only while a server runs here.',
      ];
    case 'recovery':
      return [
        'Held back after a restart',
        'Tasks that may have caused a crash go on first, one at a time.',
      ];
    case 'agent':
      return [
        'Its agent has not stopped',
        <>
          No other turn runs in this context until it does. An agent should heed{' '}
          <code>turn.signal</code>.
        </>,
      ];
    case 'server':
      return [
        'Unfinished in this store',
        wait.goesOn
          ? 'Unless a server is running it now, it is kept for the next that starts here.'
          : 'Unless a server is running it now, it fails as interrupted when one next starts here.',
      ];
  }
}

function StepWait({ kind, name, state, until, attempts }: StepRow): VNode {
  const named = <bdi class="named">{name}</bdi>;
  const time = until !== undefined && <Moment at={until} />;
  if (state === 'retrying') {
    return (
      <li>
        Attempt {number(attempts + 1)} of {named} is due {time}.
      </li>
    );
  }
  const what = kind === 'sleep' ? 'sleep' : kind === 'ask' ? 'question' : 'wait for the callback';
  const ends = kind === 'sleep' ? 'ends ' : 'runs out ';
  return (
    <li>
      The {what} {named} {time ? ends : 'has no deadline of its own'}
      {time}.
    </li>
  );
}

function Waiting({ task, wait }: { task: OpenTask; wait: Wait }): VNode {
  const [heading, detail] = reasonToWait(wait, task);
  const waits = wait.for === 'steps' || wait.for === 'caller' ? task.steps.waits : [];
  const lost = hasReplicas.value ? 'Its replica was lost' : 'The server restarted';
  return (
    <>
      <p>
        <strong>{heading}</strong>
        {detail}
      </p>
      {task.chartState === 'working.queued' && (
        <p>
          {task.recoveries
            ? `${lost}, and the task will go on from its last finished step.`
            : 'It will go on from its last finished step.'}
        </p>
      )}
      {waits.length > 0 && (
        <ul>
          {waits.map((step) => (
            <StepWait key={step.number} {...step} />
          ))}
        </ul>
      )}
    </>
  );
}

/** As it was written: Markdown could hide a part of what is being agreed to. */
function Quote({ parts }: { parts: Part[] }): VNode {
  const texts = parts.filter(({ text }) => text);
  // Data beside a text mostly says the same again, for programs.
  const folded = texts.length > 0 ? parts.filter(({ text }) => text === undefined) : [];
  return (
    <>
      <blockquote>
        <Parts parts={texts.length > 0 ? texts : parts} />
      </blockquote>
      {folded.length > 0 && (
        <details>
          <summary>It has {counted(folded.length, 'more part')}</summary>
          <Parts parts={folded} />
        </details>
      )}
    </>
  );
}

export function Notice({ task, told }: { task: OpenTask; told: Task }): VNode | null {
  const { wait, state } = task;
  const said = told.status.message && withoutRole(told.status.message.parts);
  const hasFailed = state === 'TASK_STATE_FAILED';
  const isRejected = state === 'TASK_STATE_REJECTED';
  if (!wait && !hasFailed && !isRejected) return null;
  // The caller's words for this are in the conversation, and name a code for its program.
  const wasCutOff = hasFailed && textOf(said ?? []).includes('(server_interrupted)');
  const { failure } = task.steps;
  const isQuoted = !wasCutOff && !failure && wait?.for !== 'steps';
  return (
    <aside class="notice" data-state={stateName(state)}>
      {(hasFailed || isRejected) && (
        <p>
          <strong>{hasFailed ? 'It failed' : 'The agent rejected it'}</strong>
          {wasCutOff && 'The server stopped before this task had finished.'}
          {failure && 'The agent threw this'}
          {failure?.step && [' in the step ', <bdi class="named">{failure.step}</bdi>]}
          {failure && '. Its caller was told only the first message.'}
        </p>
      )}
      {failure && <Causes chain={failure.chain} />}
      {wait && <Waiting task={task} wait={wait} />}
      {said && isQuoted && <Quote parts={said} />}
    </aside>
  );
}
