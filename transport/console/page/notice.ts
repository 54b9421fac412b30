import type { Part, TaskState } from '../../../machines/protocol/a2a.js';
import type { TaskView, Wait } from '../views.js';
import { parts } from './content.js';
import { type Child, h } from './dom.js';
import { hrefOf } from './place.js';
import { counted, duration, taskLink } from './words.js';

const FIRST_IS = {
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

function reasonOf(wait: Wait, { state }: TaskView): [heading: string, detail: Child] {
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
        'Unless a server is running it now, it fails as interrupted when one next starts here.',
      ];
  }
}

/** Why the task waits, or why it came to nothing. `said` is the message of its present status. */
export function notice(task: TaskView, said: Part[] | undefined): Child {
  const ending = ENDINGS[task.state];
  if (!task.wait && !ending) return undefined;
  const [heading, detail] = task.wait ? reasonOf(task.wait, task) : [ending];
  return h(
    'aside',
    { class: 'notice' },
    h('p', {}, h('strong', {}, heading), detail),
    said && h('blockquote', {}, parts(said)),
  );
}
