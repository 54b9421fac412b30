import type { Part, TaskState } from '../../../machines/protocol/a2a.js';
import type { StepRow, Steps, TaskView, Wait } from '../views.js';
import { parts } from './content.js';
import { type Child, h } from './dom.js';
import { hrefOf } from './place.js';
import { counted, duration, moment, number, taskLink } from './words.js';

const FIRST_IS = {
  restored: 'is being recovered',
  idle: 'is about to start',
  waiting: 'is waiting for a slot',
  running: 'is running',
  stopping: 'has ended, but its agent has not stopped yet',
  stuck: 'has ended, but its agent will not stop',
};

const ENDINGS: Partial<Record<TaskState, string>> = {
  TASK_STATE_FAILED: 'It failed',
  TASK_STATE_REJECTED: 'The agent rejected it',
};

function reasonOf(wait: Wait, { state }: TaskView, isLive: boolean): [string, detail: Child] {
  switch (wait.for) {
    case 'task': {
      const { ahead, behind, first, session } = wait;
      const rest =
        ahead === 1 ? ', which' : [`. Of the ${counted(ahead, 'task')} ahead, `, taskLink(first)];
      return [
        'Waiting for its turn in the session',
        ['It is behind ', taskLink(behind), rest, ` ${FIRST_IS[session]}.`],
      ];
    }
    case 'slot': {
      const holders = h('a', { href: hrefOf({ view: 'sessions' }) }, 'See what holds them');
      const { inUse, size } = wait.slots;
      return [
        'Waiting for a slot',
        [
          `Slots in use: ${inUse} of ${size} (`,
          h('code', {}, '--max-concurrency'),
          '). ',
          holders,
          '.',
        ],
      ];
    }
    case 'caller': {
      const need = state === 'TASK_STATE_AUTH_REQUIRED' ? 'authorization' : 'input';
      const { deadline } = wait;
      const limit = deadline ? ` Unanswered, it fails in ${duration(deadline - Date.now())}.` : '';
      return [
        'Waiting for the caller',
        `The agent asked for ${need}, and holds no slot meanwhile.${limit}`,
      ];
    }
    case 'steps':
      return [
        wait.until === undefined ? 'Waiting for a callback' : 'Waiting',
        [
          wait.until !== undefined && ['It wakes by ', moment(wait.until), '. '],
          isLive ? 'It holds no slot meanwhile.' : 'It goes on only while a server runs here.',
        ],
      ];
    case 'recovery':
      return [
        'Held back after a restart',
        'Tasks that may have caused a crash go on first, one at a time.',
      ];
    case 'agent':
      return [
        'Its agent has not stopped',
        [
          'No other turn runs in this context until it does. An agent should heed ',
          h('code', {}, 'turn.signal'),
          '.',
        ],
      ];
    case 'server':
      return [
        'Unfinished in this directory',
        `Unless a server is running it now, it ${
          wait.goesOn
            ? 'is kept for the next that starts'
            : 'fails as interrupted when one next starts'
        } here.`,
      ];
  }
}

function whyQueuedAgain({ chartState, recoveries }: TaskView): Child {
  if (chartState !== 'working.queued') return undefined;
  const cause = recoveries
    ? `a restart (${counted(recoveries, 'interruption')} with no step finished)`
    : 'a wait or a shutdown';
  return h('p', {}, `It is queued again after ${cause}, and keeps its finished steps.`);
}

function waitOf({ kind, name, state, until, attempts }: StepRow): Child {
  const named = h('b', {}, h('bdi', {}, name));
  const time = until === undefined ? undefined : moment(until);
  if (state === 'retrying')
    return ['Attempt ', number(attempts + 1), ' of ', named, ' is due ', time];
  if (kind === 'sleep') return ['The sleep ', named, ' ends ', time];
  return [
    kind === 'ask' ? 'The question ' : 'The wait for the callback ',
    named,
    time ? [' runs out ', time] : ' has no deadline of its own',
  ];
}

function waitList({ waits }: Steps): Child {
  const items = waits.map((step) => h('li', {}, waitOf(step), '.'));
  return items.length > 0 && h('ul', {}, items);
}

/** Why the task waits, or why it came to nothing. `said` is the message of its present status. */
export function notice(task: TaskView, steps: Steps, isLive: boolean, said?: Part[]): Child {
  const { wait, state } = task;
  const ending = ENDINGS[state];
  if (!wait && !ending) return undefined;
  const [heading, detail] = wait ? reasonOf(wait, task, isLive) : [ending];
  return h(
    'aside',
    { class: 'notice' },
    h('p', {}, h('strong', {}, heading), detail),
    whyQueuedAgain(task),
    (wait?.for === 'steps' || wait?.for === 'caller') && waitList(steps),
    said && h('blockquote', {}, parts(said)),
  );
}
