import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import type fc from 'fast-check';
import { Runtime } from '../../../runtime/runtime.js';
import { Secrets } from '../../../runtime/services/secrets.js';
import { systemServices } from '../../../transport/server/service.js';
import { settingsOf } from '../../../transport/server/settings.js';
import { ManualClock } from '../../support/clock.js';
import { recordingLogger } from '../../support/server.js';
import { auditDisk, auditRest } from './audit.js';
import { Callers } from './callers.js';
import { Cast } from './cast.js';
import { Disk, type Fate, type Write } from './disk.js';
import type { Medium } from './media.js';
import { type Model, type ModelLimits } from './model.js';
import { onTheWire } from './view.js';
import { Receivers } from './webhooks.js';

/** No history needs this many steps to come to rest, so more is a loop. */
const MAX_STEPS = 20_000;

class WorldClock extends ManualClock {
  #anyDue = false;

  override setTimeout(callback: () => void, ms: number) {
    this.#anyDue ||= ms <= 0;
    return super.setTimeout(callback, ms);
  }

  /** Fires the timers that were set with no delay, and says whether there were any. */
  fireDue() {
    if (!this.#anyDue) return false;
    this.#anyDue = false;
    this.advance(0);
    return true;
  }
}

/**
 * The real runtime on one store, through all its crashes and restarts. Time, ids and the
 * order of every race are handed in, so a history replays exactly.
 */
export class World {
  readonly cast: Cast;
  readonly callers: Callers;
  readonly receivers: Receivers;
  runtime!: Runtime;
  /** What befalls the next commits, one each. */
  faults: Fate[] = [];
  /** Whether a write takes along the others that wait. */
  gathers = false;
  /** What the next start is given, in place of the last one's. */
  nextLimits: Partial<ModelLimits> = {};
  readonly #model: Model;
  readonly #scheduler: fc.Scheduler;
  readonly #medium: Medium;
  readonly #violations: unknown[] = [];
  #disk!: Disk;
  #clock = new WorldClock();
  #started = false;
  #ids = 0;
  #places = 0;

  constructor(model: Model, scheduler: fc.Scheduler, medium: Medium) {
    this.#model = model;
    this.#scheduler = scheduler;
    this.#medium = medium;
    this.cast = new Cast(model, (error) => this.violated(error));
    this.callers = new Callers(model, this);
    this.receivers = new Receivers(model, this);
    model.now = this.#clock.now();
  }

  get busy() {
    return this.#scheduler.count() > 0;
  }

  pause(label: string) {
    return this.#disk.pause(label);
  }

  /** A rule broke inside a callback of the runtime's, where a throw would be swallowed. */
  violated(error: unknown) {
    this.#violations.push(error);
  }

  async boot() {
    const model = this.#model;
    const disk = await Disk.open(this.#medium, this.#scheduler, {
      now: () => model.now,
      nextPlace: () => ++this.#places,
      fateOf: (write) => this.#fateOf(write),
      gathers: () => this.gathers,
      landed: (writes) => this.#landed(writes),
      failed: (write) => this.#failed(write),
      violated: (error) => this.violated(error),
    });
    this.#disk = disk;
    await auditDisk(model, disk.direct, 'other');

    // The timers of the last run die with its clock.
    this.#clock = new WorldClock();
    this.#clock.advance(model.now - this.#clock.now());
    this.#started = model.stopping = model.troubled = false;
    this.callers.open = [];
    for (const task of model.kept) task.writeFailed = task.cancelAsked = false;
    model.boot = this.#newId();
    model.limits = { ...model.limits, ...this.nextLimits };
    this.runtime = new Runtime({
      ...systemServices(),
      agent: this.cast,
      notifier: this.receivers,
      store: disk.scheduled,
      clock: this.#clock,
      newId: () => this.#newId(),
      bootId: model.boot,
      limits: settingsOf(model.limits),
      severalPrincipals: true,
      log: recordingLogger(),
      secrets: new Secrets(),
    });
    this.runtime.start().then(
      () => (this.#started = true),
      (error) => (model.troubled ? (disk.off = true) : this.violated(error)),
    );
  }

  crash() {
    this.#model.tally.add(this.#started ? 'crash while serving' : 'crash while recovering');
    this.#disk.off = true;
  }

  shutDown(graceMs: number) {
    this.#model.stopping = true;
    this.runtime.close(graceMs).catch((error) => this.violated(error));
  }

  advance(ms: number) {
    this.#model.now += ms;
    this.#clock.advance(ms);
  }

  /** Lets so many of the things in flight happen, in the scheduler's order. */
  async proceed(steps = Infinity) {
    await this.#absorb();
    for (let step = 0; step < steps && this.busy; step++) {
      assert(step < MAX_STEPS, 'the server comes to rest');
      await this.#scheduler.waitOne();
      await this.#absorb();
    }
    if (!this.busy) this.#auditRest();
  }

  /** Proceeds until there is a server that takes calls. */
  async ready() {
    for (let step = 0; !this.#started || !this.runtime.open; step++) {
      assert(step < MAX_STEPS, 'the server starts and stops');
      if (!this.busy) this.advance(1000);
      await this.proceed(1);
    }
  }

  async close() {
    this.#disk.off = true;
    await this.#disk.direct.close();
  }

  #newId() {
    return `id${String(++this.#ids).padStart(4, '0')}`;
  }

  /** Waits until all that is left to happen is in the scheduler's hands. */
  async #absorb() {
    do {
      await this.#disk.idle();
      await setImmediate();
    } while (this.#disk.busy || this.#clock.fireDue());
    if (this.#violations.length > 0) throw this.#violations[0];
    if (!this.#disk.off) return;

    if (this.#disk.closed) {
      this.#model.tally.add('shutdown');
      const left = this.#model.pending.filter((task) => !this.#model.keeps(task));
      assert.deepEqual(left, [], 'a shutdown leaves no task unsettled');
    }
    await this.close();
    await this.#scheduler.waitAll();
    await this.boot();
    await this.#absorb();
  }

  #fateOf({ commit }: Write): Fate {
    // A crash waits for a commit, where it matters most. A failing disk fails any write.
    const fate = commit || this.faults[0] === 'fails' ? this.faults.shift() : undefined;
    if (fate && fate !== 'lands') this.#model.tally.add(`write: ${fate}`);
    return fate ?? 'lands';
  }

  #failed(write: Write) {
    this.#model.writeFailed(write.commit?.task.taskId);
    this.receivers.failed(write);
    this.callers.review();
  }

  async #landed(writes: [Write, unknown][]) {
    const model = this.#model;
    const known = model.tasks.size;
    model.writes++;
    if (writes.length > 1) model.tally.add('writes that shared a transaction', writes.length);
    for (const [write, answer] of writes) {
      if (write.commit) this.#committed(write);
      this.receivers.landed(write, answer);
    }
    const isStart = writes[0]![0].method === 'trim';
    const occasion = model.tasks.size > known ? 'creation' : isStart ? 'start' : 'other';
    await auditDisk(model, this.#disk.direct, occasion);
    this.callers.review();
  }

  #committed({ commit, place }: Write) {
    this.#model.tally.add('commits');
    this.#model.committed(onTheWire(commit), place);
    for (const { status, received } of commit.events) {
      if (status?.state === 'TASK_STATE_SUBMITTED') this.callers.taken(commit.task, received);
    }
  }

  #auditRest() {
    assert(this.#started, 'recovery finishes');
    if (!this.runtime.open) return;
    const { refusal } = this.runtime;
    const { troubled, stopping, now } = this.#model;
    assert(!refusal || troubled || stopping, `work is refused only for a cause: ${refusal}`);
    if (troubled && !refusal) Object.assign(this.#model, { troubled: false, recoveredAt: now });
    auditRest(this.#model, (turn) => this.cast.isAborted(turn));
    this.callers.auditRest();
    this.receivers.auditRest();
  }
}
