import type { Router } from '@koa/router';
import type { Context } from 'koa';
import { invalidParams, taskNotFound } from '../../machines/protocol/protocol-error.js';
import type { NumberedEvent } from '../../machines/task-log.js';
import type { SessionActivity } from '../../runtime/operator.js';
import { requiredExtensions } from './actions.js';
import { listingOf, taskIdEndingIn } from './listing.js';
import { stepsOf, wholeStepOf } from './steps.js';
import type { Subject } from './subject.js';
import { storedTask, taskViewOf } from './task-view.js';
import { Titles } from './titles.js';
import { holdsSlot, type Overview, type Sessions } from './views.js';

const LOG_PAGE_BYTES = 1024 * 1024;
const SHOWN = { principals: 200, sessions: 100, queued: 10 };

function overviewOf({ name, set = [], live }: Subject): Overview {
  const known = { subject: name, ...(set.length > 1 && { set }), now: Date.now() };
  if (!live) return known;
  const { service } = live;
  const { slots, others } = service.operator().activity();
  const extensions = requiredExtensions(service);
  return { ...known, live: { slots, others, refusal: service.refusal(), extensions } };
}

async function logPageOf(subject: Subject, query: URLSearchParams): Promise<NumberedEvent[]> {
  const store = subject.store();
  const { taskId, lastEvent: through } = await storedTask(store, query.get('task') ?? '');
  const after = Number(query.get('after'));
  if (!Number.isInteger(after) || after < 0)
    throw invalidParams('after', 'must be an event number');
  const events = await store.tasks.events(taskId, { after, through, maxBytes: LOG_PAGE_BYTES });
  if (!events) throw taskNotFound(taskId);
  return events;
}

async function sessionsOf(subject: Subject, titles: Titles): Promise<Sessions> {
  const busy = subject.live?.service.operator().activity().sessions ?? [];
  // Or a crowd that waits for slots would push out the sessions that hold them.
  const rank = ({ state, holder }: SessionActivity): number =>
    Number(!holdsSlot(state)) + Number(!holder);
  const shown = busy
    .toSorted((a, b) => rank(a) - rank(b) || b.queue.length - a.queue.length)
    .slice(0, SHOWN.sessions);
  const rows = shown.map(async ({ principal, contextId, state, holder, queue }) => ({
    principal,
    contextId,
    state,
    holder: holder ? await titles.nameOf(holder) : undefined,
    queue: await Promise.all(queue.slice(0, SHOWN.queued).map((taskId) => titles.nameOf(taskId))),
    queued: queue.length,
  }));
  const sessions = await Promise.all(rows);
  return { sessions, busy: busy.length, stored: await subject.store().sessions.count() };
}

/** What any console answers. Nothing here reads a task's webhooks, which hold credentials. */
export function addReads(router: Router, subject: Subject): void {
  const titles = new Titles(subject);
  const reads: Record<string, (query: URLSearchParams) => unknown> = {
    overview: () => overviewOf(subject),
    tasks: (query) => listingOf(subject.store(), titles, query),
    task: (query) => taskViewOf(subject, titles, query.get('task') ?? ''),
    id: async (query) => ({ taskId: await taskIdEndingIn(subject, query.get('end') ?? '') }),
    log: (query) => logPageOf(subject, query),
    steps: (query) => stepsOf(subject, query),
    step: (query) => wholeStepOf(subject, query),
    sessions: () => sessionsOf(subject, titles),
    principals: async () =>
      (await subject.store().tasks.principals()).toSorted().slice(0, SHOWN.principals),
  };
  for (const [name, read] of Object.entries(reads)) {
    router.get(`/api/${name}`, async (ctx: Context) => {
      ctx.body = await read(ctx.URL.searchParams);
    });
  }
}
