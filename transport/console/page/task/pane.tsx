/** One task, or the way to start one. */
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { foldTask } from '../../../../machines/task-log.js';
import { Json } from '../content/text.js';
import { Keys } from '../frame/keys.js';
import { Refusal } from '../state/api.js';
import { hrefOf, place } from '../state/place.js';
import type { OpenTask } from '../state/reading.js';
import { isWritable, now, openTask } from '../state/state.js';
import { Badge, Empty, Found, number, titleOf } from '../words.js';
import { Actions } from './actions.js';
import { TaskChart } from './chart.js';
import { Composer } from './composer.js';
import { Conversation } from './conversation.js';
import { Facts } from './facts.js';
import { useFollowing } from './following.js';
import { Notice } from './notice.js';
import { SessionArtifacts } from './session-artifacts.js';
import { Timeline } from './timeline.js';
import { countOf, Waterfall } from './waterfall.js';

function Task({ task }: { task: OpenTask }): VNode {
  const { log, steps, wait, sessionArtifacts } = task;
  const told = useMemo(() => foldTask(task, log), [log]);
  const until = wait?.for === 'server' ? undefined : now.value;
  const tabs = [
    { id: '', name: 'Conversation', panel: <Conversation log={log} /> },
    countOf(steps) > 0 && {
      id: 'steps',
      name: 'Steps',
      count: countOf(steps),
      panel: <Waterfall task={task} now={until} />,
    },
    {
      id: 'timeline',
      name: 'Timeline',
      panel: [
        <TaskChart log={log} current={task.chartState} />,
        <Timeline log={log} now={until} />,
      ],
    },
    told.metadata && { id: 'metadata', name: 'Metadata', panel: <Json value={told.metadata} /> },
    sessionArtifacts.length > 0 && {
      id: 'session',
      name: 'Session',
      count: sessionArtifacts.length,
      panel: <SessionArtifacts task={task} />,
    },
  ].filter((tab) => !!tab);
  // The choice is kept from task to task, and passed over for one that lacks that tab.
  const chosen = tabs.find(({ id }) => id === place.value.tab) ?? tabs[0];
  const scroller = useFollowing(
    chosen?.id === '' && task.state === 'TASK_STATE_WORKING' && !wait,
    chosen?.id ?? '',
  );
  return (
    <>
      <header>
        <h1>
          <bdi>{titleOf(task)}</bdi>
          <Badge state={task.state} />
        </h1>
        <Actions task={task} />
      </header>
      <div class="scroller" ref={scroller}>
        <Facts task={task} metadata={told.metadata} />
        <Notice task={task} told={told} />
        <nav class="tabs" aria-label="Parts of the task">
          {tabs.map(({ id, name, count }) => (
            <a key={id} href={hrefOf({ tab: id })} aria-current={id === chosen?.id}>
              {name} {count && <b>{number(count)}</b>}
            </a>
          ))}
        </nav>
        <div class="panel">{chosen?.panel}</div>
      </div>
    </>
  );
}

function Chosen(): VNode {
  if (!place.value.task) {
    return (
      <Empty heading="Choose a task to see what it is doing">
        <Keys />
      </Empty>
    );
  }
  return (
    <Found what="This task" found={openTask.value}>
      {(task) => <Task key={task.taskId} task={task} />}
    </Found>
  );
}

export function TaskPane(): VNode {
  const task = openTask.value instanceof Refusal ? undefined : openTask.value;
  return (
    <main class={place.value.task ? 'task' : 'task blank'} tabindex={-1}>
      <a class="back" href={hrefOf({ task: '' })}>
        ← All tasks
      </a>
      <Chosen />
      {isWritable.value && <Composer task={task} />}
    </main>
  );
}
