import { isPaused, isTerminal, stateName } from '../../../machines/protocol/a2a.js';
import { foldTask, type NumberedEvent } from '../../../machines/task-log.js';
import { OPERATOR, type TaskView } from '../views.js';
import { act, explain, read, Refusal } from './api.js';
import { taskChart } from './chart.js';
import { Composer, type Purpose } from './composer.js';
import { content } from './content.js';
import { h, show } from './dom.js';
import { KEYS } from './keys.js';
import { notice } from './notice.js';
import { go, here } from './place.js';
import { type ReadSteps, readSteps, stepTable } from './step-table.js';
import { taskFacts } from './task-facts.js';
import { type Stay, staysOf, timeline } from './timeline.js';
import { badge, empty, titleOf } from './words.js';

interface Found {
  task?: TaskView;
  log?: NumberedEvent[];
  steps?: ReadSteps;
  /** Why the task that was asked for cannot be shown. */
  refusal?: string;
}

function purposeFor(task: TaskView | undefined): Purpose | undefined {
  const hint = `Starts a task as ${OPERATOR}`;
  if (!task) return { label: 'Send a message', hint, to: {} };
  const { taskId, contextId, principal, state } = task;
  if (isPaused(state))
    return {
      label: 'Answer',
      hint: `Goes to the agent in the name of ${principal}`,
      to: { taskId },
    };
  // Anyone else's conversation is not the operator's to add to.
  return principal === OPERATOR
    ? { label: 'Send another in this context', hint, to: { contextId } }
    : undefined;
}

/** One task, or the way to start one. It keeps the task's log, and reads only what is new. */
export class TaskPane {
  readonly #heading = h('h1');
  readonly #cancel = h('button', { class: 'danger' }, 'Cancel task');
  readonly #problem = h('p', { class: 'problem', role: 'alert' });
  readonly #summary = h('div', { class: 'summary' });
  readonly #chart = h('section');
  readonly #stepTable = h('section', { class: 'steps' });
  readonly #timeline = h('section');
  readonly #content = h('section');
  readonly #composer = new Composer();
  readonly element = h(
    'main',
    { class: 'task', tabindex: -1 },
    h('header', {}, this.#heading, this.#cancel),
    this.#problem,
    this.#summary,
    this.#composer.element,
    this.#chart,
    this.#stepTable,
    h('div', { class: 'columns' }, this.#timeline, this.#content),
  );
  #task?: TaskView;
  #log: NumberedEvent[] = [];
  #steps?: ReadSteps;
  #stays: Stay[] = [];
  #refusal?: string;

  constructor() {
    this.#cancel.addEventListener('click', () => {
      if (!this.#task || !confirm('Cancel this task? It cannot be started again.')) return;
      act('cancel', { id: this.#task.taskId }).catch((error: unknown) => {
        this.#problem.textContent = `Cancelling failed: ${explain(error)}`;
      });
    });
  }

  async load(): Promise<void> {
    const { task: taskId } = here();
    const found = await this.#read(taskId).catch((error: unknown) => {
      if (error instanceof Refusal) return { refusal: error.message };
      throw error;
    });
    if (taskId === here().task) this.#take(found);
  }

  /** Leaves the task, for the box that starts a new one. */
  startAfresh(): void {
    go({ view: '', task: '' });
    this.#take({});
    this.draw(true, Date.now());
    this.#composer.focus();
  }

  /** `now` is the last moment of which the page has news. */
  draw(writable: boolean, now: number): void {
    const [task, steps] = [this.#task, this.#steps];
    this.element.classList.toggle('blank', !task);
    this.#cancel.hidden = !writable || !task || isTerminal(task.state);
    this.#composer.offer(writable && !this.#refusal ? purposeFor(task) : undefined);
    if (!task || !steps) {
      show(
        this.#summary,
        this.#refusal
          ? empty('This task cannot be shown', this.#refusal)
          : empty('Choose a task to see what it is doing', KEYS),
      );
      return;
    }
    show(this.#heading, h('bdi', {}, titleOf(task)), badge(task.state));
    this.#summary.dataset.state = stateName(task.state);
    show(
      this.#summary,
      taskFacts(task),
      notice(task, steps, writable, this.#stays.at(-1)?.opening),
    );
    const until = task.wait?.for === 'server' ? undefined : now;
    show(this.#stepTable, stepTable(steps, until));
    show(this.#timeline, h('h2', {}, 'Timeline'), timeline(this.#stays, until));
  }

  async #read(taskId: string): Promise<Found> {
    if (!taskId) return {};
    const task = await read('task', { task: taskId });
    let log = taskId === this.#task?.taskId ? this.#log : [];
    while (log.length < task.lastEvent) {
      const more = await read('log', { task: taskId, after: String(log.length) });
      // What came after `task` was read waits for the next read, so that the two agree.
      log = log.concat(more).slice(0, task.lastEvent);
    }
    return { task, log, steps: await readSteps(task, this.#steps) };
  }

  #take({ task, log = [], steps, refusal }: Found): void {
    if (task?.taskId !== this.#task?.taskId) {
      this.#problem.textContent = '';
      this.element.scrollTop = 0;
      const parts = [this.#heading, this.#chart, this.#stepTable, this.#timeline, this.#content];
      for (const part of parts) show(part);
    }
    if (task && log !== this.#log) {
      this.#stays = staysOf(log);
      show(this.#content, content(foldTask(task, log)));
    }
    if (task && (log !== this.#log || task.chartState !== this.#task?.chartState)) {
      show(this.#chart, taskChart(log, task.chartState));
    }
    [this.#task, this.#log, this.#steps, this.#refusal] = [task, log, steps, refusal];
  }
}
