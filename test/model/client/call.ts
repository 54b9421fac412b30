import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import type fc from 'fast-check';
import { createActor } from 'xstate';
import { TaskView } from '../../../machines/client-view.js';
import { CallIo } from '../../../transport/client/call-io.js';
import type { ManualClock } from '../../support/clock.js';
import { message, stateOf } from '../../support/rpc.js';
import { EMPTY_VIEW, viewOf, withResponse } from '../runtime/view.js';
import { MISHAPS, type Remote, TASK_ID } from './remote.js';

export interface Intent {
  aim: 'send' | 'start' | 'answer a pause' | 'watch' | 'read';
  timeoutMs: number;
  retries: number;
  resend: boolean;
}

const GOALS = { 'answer a pause': 'send', read: 'request' };

/** One real call, with its chart, its I/O and its view, against the model of a remote agent. */
export class Call {
  /** The states of the chart that the call has been in. */
  readonly stages = new Set<string>();
  readonly #intent: Intent;
  readonly #remote: Remote;
  readonly #scheduler: fc.Scheduler;
  readonly #clock: ManualClock;
  readonly #deadline: number;
  readonly #view = new TaskView((news) => this.#hear(news));
  readonly #actor;
  /** What the application has been told, folded. */
  #told = EMPTY_VIEW;
  #aborted = false;
  #judged = false;

  constructor(intent: Intent, remote: Remote, scheduler: fc.Scheduler, clock: ManualClock) {
    this.#intent = intent;
    this.#remote = remote;
    this.#scheduler = scheduler;
    this.#clock = clock;
    const { aim, timeoutMs, retries, resend } = intent;
    this.#deadline = clock.now() + timeoutMs;
    const taskId = aim === 'send' || aim === 'start' ? undefined : TASK_ID;
    if (taskId) remote.write();
    if (aim === 'answer a pause') {
      remote.become('input_required');
      // What it wrote before the pause is no news to this caller.
      this.#told = { ...EMPTY_VIEW, texts: { result: remote.text } };
    }

    const goal = GOALS[aim] ?? aim;
    const discover = (signal) => remote.request('card', signal, () => remote);
    const request = (signal) => remote.getTask({}, signal);
    const plan: any = { goal, taskId, request, draft: { message: message('work', { taskId }) } };
    const discovery: any = { card: discover, peer: discover, forget() {} };
    const io = new CallIo(plan, discovery, this.#view, Infinity);
    const timing = { timeoutMs, retries, silenceMs: 30_000, pollIntervalMs: 500 };
    this.#actor = createActor(io.chart(), { clock, input: { goal, taskId, resend, timing } });
    this.#actor.subscribe({
      next: ({ value }) =>
        this.stages.add(typeof value === 'string' ? value : Object.keys(value)[0]!),
      complete: () => io.hangUp(),
    });
    this.#actor.start();
  }

  /** The final state, once there is one. */
  get ending(): string | undefined {
    const { status, value } = this.#actor.getSnapshot();
    assert.notEqual(status, 'error');
    return status === 'done' ? value : undefined;
  }

  abort() {
    this.#aborted = true;
    if (!this.ending) this.#actor.send({ type: 'abort' });
  }

  advance(ms: number) {
    this.#clock.advance(ms);
  }

  async proceed(steps = Infinity) {
    await this.#check();
    for (let step = 0; step < steps && this.#scheduler.count() > 0; step++) {
      assert(step < 1000, 'a call does not spin without waiting');
      await this.#scheduler.waitOne();
      await this.#check();
    }
  }

  #hear(news: any) {
    if (!news.task) this.#told = withResponse(this.#told, news);
  }

  async #check() {
    await setImmediate();
    const { violations, sends, runs, text, connections } = this.#remote;
    if (violations.length > 0) throw violations[0];
    const { aim, resend } = this.#intent;
    const allowed = ['watch', 'read'].includes(aim) ? 0 : resend ? Infinity : 1;
    assert(sends <= allowed, 'nothing is resent unasked');
    assert(runs <= 1, 'nothing runs twice');
    assert(text.startsWith(this.#told.texts.result ?? ''), 'no chunk is told twice or skipped');
    const isOver = this.#aborted || this.#clock.now() >= this.#deadline;
    assert(this.ending || !isOver, 'an abort or the timeout ends the call at once');
    if (!this.ending) return;
    assert(
      [...connections].every(({ aborted }) => aborted),
      'an ended call holds no connection',
    );
    if (!this.#judged) this.#judge(this.ending);
    this.#judged = true;
  }

  /** The way that the call ended must be the truth about what happened. */
  #judge(ending: string) {
    const { sends, runs, sendOutcome, hadDoubtfulSend, lastFailure, state, text } = this.#remote;
    const { aim, resend } = this.#intent;
    const mayHaveArrived = hadDoubtfulSend || (MISHAPS[sendOutcome!]?.mayHaveArrived ?? true);
    const isInDoubt = sends > 0 && sendOutcome !== 'answered' && mayHaveArrived;
    assert.equal(ending === 'ambiguous', isInDoubt, `${ending} after the send was ${sendOutcome}`);
    if (sendOutcome === 'answered') {
      assert.equal(this.#actor.getSnapshot().context.taskId, TASK_ID, 'the task id is kept');
    }
    if (!isInDoubt && sendOutcome !== 'answered') assert.equal(runs, 0, 'nothing ran');
    if (ending === 'overtaken') {
      const { isOvertaken, wasSentBlind } = this.#remote;
      assert(
        isOvertaken || wasSentBlind,
        'an answer is held back only if its question may be gone',
      );
    }
    if (ending === 'aborted') assert(this.#aborted, 'only its caller aborts a call');
    if (ending === 'timed_out') assert(this.#clock.now() >= this.#deadline, 'no early timeout');
    if (ending === 'failed') {
      assert(lastFailure, 'a call fails only for a cause');
      const isWatching = sendOutcome === 'answered' || (aim === 'watch' && this.#view.task);
      const isFinal = lastFailure.request === 'get' && MISHAPS[lastFailure.mishap].retry;
      assert(!isWatching || (isFinal && isFinal !== 'patiently'), 'a watch rides out an outage');
      const isOutage = MISHAPS[lastFailure.mishap].retry === 'patiently';
      assert(!resend || !isOutage, 'with resend, any call rides out an outage');
    }
    if (ending === 'settled' && aim !== 'start' && aim !== 'read') {
      assert(!this.#remote.isAtWork && (sends > 0 || aim === 'watch'), 'settled at the outcome');
      for (const view of [viewOf(this.#view.task), this.#told]) {
        assert.deepEqual([stateOf(view), view.texts.result ?? ''], [state, text], 'a whole result');
      }
    }
  }
}
