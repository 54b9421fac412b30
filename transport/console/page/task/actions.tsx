import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { isTerminal } from '../../../../machines/protocol/a2a.js';
import type { TaskView } from '../../views.js';
import { act, explain } from '../state/api.js';
import { go, place } from '../state/place.js';
import { canAct, isWritable } from '../state/state.js';
import { shortId, titleOf } from '../words.js';

const ACTIONS = {
  cancel: {
    label: 'Cancel task',
    question: 'Cancel this task?',
    consequence: 'Its agent is told to stop, and it cannot be started again.',
    yes: 'Yes, cancel it',
    style: 'danger',
  },
  retry: {
    label: 'Retry with its steps',
    question: 'Retry this task with its steps?',
    consequence:
      'A new task of the same principal goes on from the steps that finished. ' +
      'The step that failed it runs again, even if it may already have had its effect.',
    yes: 'Yes, retry it',
    style: '',
  },
};

/** A button, and the dialog that names the task which it is about to hit. */
function Action({ name, task }: { name: keyof typeof ACTIONS; task: TaskView }): VNode {
  const { label, question, consequence, yes, style } = ACTIONS[name];
  const dialog = useRef<HTMLDialogElement>(null);
  const isBusy = useSignal(false);
  const problem = useSignal('');

  async function confirm(): Promise<void> {
    const from = place.value.task;
    isBusy.value = true;
    try {
      const { taskId } = await act(name, { id: task.taskId });
      dialog.current?.close();
      if (place.value.task === from)
        go({ task: taskId }, name === 'retry' ? 'pushState' : 'replaceState');
    } catch (error) {
      problem.value = `That did not work: ${explain(error)}.`;
    } finally {
      isBusy.value = false;
    }
  }

  return (
    <>
      <button class={style} disabled={!canAct.value} onClick={() => dialog.current?.showModal()}>
        {label}
      </button>
      <dialog ref={dialog} aria-label={question} onClose={() => (problem.value = '')}>
        <h2>{question}</h2>
        <p class="target">
          <bdi>{titleOf(task)}</bdi>
          <span class="quiet">
            <code>{shortId(task.taskId)}</code> of <bdi>{task.principal}</bdi>
          </span>
        </p>
        <p>{consequence}</p>
        {problem.value && (
          <p class="problem" role="alert">
            {problem.value}
          </p>
        )}
        <footer>
          <button onClick={() => dialog.current?.close()}>Go back</button>
          <button class={`primary ${style}`} disabled={isBusy.value} onClick={() => void confirm()}>
            {yes}
          </button>
        </footer>
      </dialog>
    </>
  );
}

export function Actions({ task }: { task: TaskView }): VNode {
  return (
    <>
      {isWritable.value && !isTerminal(task.state) && <Action name="cancel" task={task} />}
      {task.canRetry && <Action name="retry" task={task} />}
    </>
  );
}
