import { useSignal } from '@preact/signals';
import { type ComponentChild, Fragment, type VNode } from 'preact';
import type { StepState } from '../../../../machines/step-view.js';
import type { StepRow, Steps } from '../../views.js';
import { hrefOf, place } from '../state/place.js';
import type { OpenTask } from '../state/reading.js';
import { hasChosenSteps, hasReplicas } from '../state/state.js';
import { Clock, counted, cutOff, duration, Moment, number, spelledOut, Unread } from '../words.js';
import { tokensIn } from './facts.js';
import { StepDetail } from './step-detail.js';
import { type Span, type TimeScale, timeScaleOf } from './time-scale.js';

const TONES: Record<StepState, string> = {
  running: 'running',
  waiting: 'waiting',
  retrying: 'stopping',
  done: 'completed',
  failed: 'failed',
  timed_out: 'failed',
  in_doubt: 'failed',
  cut_off: 'stopping',
  abandoned: 'canceled',
};

const OUTCOME_CHARS = 200;

const inWords = (state: StepState): string => state.replace('_', ' ');
const percent = (share: number): string => `${share * 100}%`;

export const countOf = ({ counts }: Steps): number =>
  counts.reduce((sum, [, count]) => sum + count, 0);

/** A step that began earlier was kept from the task that this one retries. */
function submittedAt({ log: [first] }: OpenTask): number {
  return first && 'status' in first.event ? Date.parse(first.event.status.timestamp ?? '') : 0;
}

/** When it ended, or `now` while it goes on. The end of one in doubt is only when that was noticed. */
function endOf({ state, endedAt }: StepRow, now: number | undefined): number | undefined {
  if (state === 'running' || state === 'waiting' || state === 'retrying') return now;
  return state === 'in_doubt' ? undefined : endedAt;
}

/** A bar for each attempt, and a fainter one for the time between two. */
function barsOf(step: StepRow, now: number | undefined): (Span & { tone: string })[] {
  const { kind, state, beganAt, tries } = step;
  const [end, tone] = [endOf(step, now), TONES[state]];
  const isWork = !['sleep', 'ask', 'wait'].includes(kind);
  if (!tries) return [{ from: beganAt, to: end ?? beganAt, isWork, tone }];
  return tries.flatMap(({ beganAt: from, endedAt, error }, index) => {
    const next = tries[index + 1]?.beganAt;
    const to = endedAt ?? (next === undefined ? end : undefined) ?? from;
    const attempt = { from, to, isWork, tone: error ? 'failed' : next ? 'stopping' : tone };
    const delayEnd = next ?? (state === 'retrying' ? end : undefined);
    if (delayEnd === undefined) return [attempt];
    return [{ from: to, to: delayEnd, isWork: false, tone: 'canceled' }, attempt];
  });
}

function remarkOn({ state, until, cutOffBy }: StepRow): ComponentChild {
  const time = until !== undefined && <Moment at={until} />;
  if (state === 'waiting') return time ? <>Until {time}. </> : 'No deadline. ';
  if (state === 'retrying') return <>Next attempt at {time}. </>;
  if (state === 'cut_off') return 'It is idempotent, so it may run again. ';
  if (state !== 'in_doubt') return undefined;
  const cause = cutOffBy ? ` by ${cutOffBy === 'timeout' ? 'its timeoutMs' : cutOff()}` : '';
  return `Cut off${cause}: it may or may not have had its effect. `;
}

function Step(props: { task: OpenTask; step: StepRow; scale: TimeScale; now?: number }): VNode {
  const { task, step, scale, now } = props;
  const { name, kind, state, attempts, beganAt, endedAt } = step;
  const isOpen = useSignal(false);
  const end = endOf(step, now);
  const tokens = tokensIn(step.tokens);
  const outcome = step.error ?? step.result ?? step.question ?? step.arguments;
  return (
    <details
      class="step"
      data-state={TONES[state]}
      onToggle={({ currentTarget }) => (isOpen.value = currentTarget.open)}
    >
      <summary>
        <span class="number">{number(step.number)}</span>
        <span class="what">
          <bdi class="name">{spelledOut(name)}</bdi>
          {kind !== 'step' && <span class="tag kind">{kind}</span>}
          {beganAt < submittedAt(task) && <span class="tag">kept</span>}
          {tokens && <span class="tag tokens">{tokens}</span>}
          {attempts > 1 && <span class="tag">{counted(attempts, 'attempt')}</span>}
        </span>
        <span class="badge">{inWords(state)}</span>
        <span class="track" aria-hidden>
          {barsOf(step, now).map(({ from, to, isWork, tone }, index) => (
            <i
              key={index}
              class={isWork ? 'work' : 'idle'}
              data-state={tone}
              style={{
                left: percent(scale.placeOf(from)),
                width: percent(scale.placeOf(to) - scale.placeOf(from)),
              }}
            />
          ))}
        </span>
        <b class="took">
          {end !== undefined && duration(end - beganAt)}
          {end !== undefined && endedAt === undefined && ' so far'}
        </b>
        <span class="outcome">
          {remarkOn(step)}
          {outcome && <code>{spelledOut(outcome.slice(0, OUTCOME_CHARS))}</code>}
        </span>
      </summary>
      {isOpen.value && <StepDetail taskId={task.taskId} row={step} />}
    </details>
  );
}

function Restarts({ times }: { times: number[] }): VNode {
  // A task that has waited goes on at any replica, and that need not mean that one has stopped.
  const change = hasReplicas.value ? 'Another replica took over' : 'The server restarted';
  return (
    <>
      {times.map((at) => (
        <p key={at} class="restart">
          {change}, and the task went on from here at <Clock at={at} />.
        </p>
      ))}
    </>
  );
}

function Rows({ task, now }: { task: OpenTask; now?: number }): VNode {
  const { steps, restarts } = task.steps;
  const scale = timeScaleOf(steps.flatMap((step) => barsOf(step, now)));
  const between = (from = -Infinity, to = Infinity): number[] =>
    restarts.filter((at) => from < at && at <= to);
  return (
    <>
      <div class="waterfall card">
        {steps.map((step, index) => (
          <Fragment key={step.number}>
            <Restarts times={between(steps[index - 1]?.beganAt, step.beganAt)} />
            <Step task={task} step={step} scale={scale} now={now} />
          </Fragment>
        ))}
        <Restarts times={between(steps.at(-1)?.beganAt)} />
        {steps.length === 0 && <p class="empty">No step is in that state.</p>}
      </div>
      {scale.isShortened && <p class="legend">Work is drawn to scale, and long waits shorter.</p>}
    </>
  );
}

function StateLinks({ steps }: { steps: Steps }): VNode {
  const chosen = place.value.stepState;
  const link = (stepState: string, name: string, count: number, tone?: string): ComponentChild =>
    (count > 0 || stepState === chosen) && (
      <a
        key={stepState}
        href={hrefOf({ stepState, stepPage: '' })}
        data-state={tone}
        aria-current={stepState === chosen}
      >
        {name} <b>{number(count)}</b>
      </a>
    );
  return (
    <nav class="chips" aria-label="States of steps">
      {link('', 'all', countOf(steps))}
      {steps.counts.map(([state, count]) => link(state, inWords(state), count, TONES[state]))}
    </nav>
  );
}

function PageLinks({ page, pages }: Steps): VNode {
  // The last page has no number, so that it follows a task that goes on.
  const link = (name: string, to: number): VNode => (
    <a key={name} href={hrefOf({ stepPage: to < pages ? String(to) : '' })}>
      {name}
    </a>
  );
  return (
    <nav class="step-pages" aria-label="Pages of steps">
      {page > 1 && [link('First', 1), link('Earlier', page - 1)]}
      <span class="quiet">
        Page {number(page)} of {number(pages)}
      </span>
      {page < pages && [link('Later', page + 1), link('Latest', pages)]}
    </nav>
  );
}

/** `now` is left out when nothing is known to be going on, so that no clock runs. */
export function Waterfall({ task, now }: { task: OpenTask; now?: number }): VNode {
  return (
    <section class="steps">
      <header>
        <StateLinks steps={task.steps} />
        {task.steps.pages > 1 && <PageLinks {...task.steps} />}
      </header>
      {hasChosenSteps.value ? <Rows task={task} now={now} /> : <Unread what="These steps" />}
    </section>
  );
}
