import type { Router } from '@koa/router';
import type { Context } from 'koa';
import { invalidParams, taskNotFound } from '../../machines/protocol/protocol-error.js';
import type { NumberedEvent } from '../../machines/task-log.js';
import type { SessionActivity } from '../../runtime/operator.js';
import type { StoreReader } from '../../storage/store.js';
import { requiredExtensions } from './actions.js';
import { approvalsOf } from './approvals.js';
import { listingOf, taskIdEndingIn } from './listing.js';
import { stepsOf, wholeStepOf } from './steps.js';
import type { Subject } from './subject.js';
import { storedTask, taskViewOf } from './task-view.js';
import { Titles } from './titles.js';
import { usageOf } from './usage.js';
import {
  holdsSlot,
  type Overview,
  type SessionRow,
  type Sessions,
  type SessionState,
} from './views.js';

const LOG_PAGE_BYTES = 1024 * 1024;
const SHOWN = { principals: 200, sessions: 100, queued: 10 };

function overviewOf({ name, set = [], isDatabase = false, live }: Subject): Overview {
  const known = { subject: name, ...(set.length > 1 && { set }), now: Date.now() };
  if (!live) return { ...known, hasReplicas: isDatabase };
  const { service } = live;
  const { slots, others } = service.operator().activity();
  const { name: replica } = service.operator().replicas;
  const extensions = requiredExtensions(service);
  return {
    ...known,
    hasReplicas: replica !== undefined,
    live: { slots, replica, others, refusal: service.refusal(), extensions },
  };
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

async function artifactOf(store: StoreReader, query: URLSearchParams): Promise<Buffer> {
  const record = await storedTask(store, query.get('task') ?? '');
  const payload = await store.sessions.payload(record, query.get('id') ?? '');
  if (!payload) throw invalidParams('the artifact', "is no longer in this task's session");
  return payload;
}

type BusySession = Omit<SessionActivity, 'state'> & { state: SessionState; elsewhere?: string };

async function sessionRowOf(titles: Titles, session: BusySession): Promise<SessionRow> {
  const { principal, contextId, state, holder, queue, elsewhere } = session;
  return {
    principal,
    contextId,
    state,
    holder: holder ? await titles.nameOf(holder) : undefined,
    queue: await Promise.all(queue.slice(0, SHOWN.queued).map((taskId) => titles.nameOf(taskId))),
    queued: queue.length,
    replica: elsewhere,
  };
}

async function sessionsOf(subject: Subject, titles: Titles): Promise<Sessions> {
  const operator = subject.live?.service.operator();
  const busy = operator?.activity().sessions ?? [];
  // Or a crowd that waits for slots would push out the sessions that hold them.
  const rank = ({ state, holder }: SessionActivity): number =>
    Number(!holdsSlot(state)) + Number(!holder);
  const others = (await operator?.replicas.sessions(SHOWN.sessions + 1)) ?? [];
  const rows = (sessions: BusySession[]): Promise<SessionRow[]> =>
    Promise.all(sessions.slice(0, SHOWN.sessions).map((one) => sessionRowOf(titles, one)));
  return {
    sessions: await rows(
      busy.toSorted((a, b) => rank(a) - rank(b) || b.queue.length - a.queue.length),
    ),
    busy: busy.length,
    stored: await subject.store().sessions.count(),
    elsewhere: await rows(others.filter(({ state, elsewhere }) => elsewhere && state !== 'idle')),
    hasMoreElsewhere: others.length > SHOWN.sessions,
  };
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
    artifact: (query) => artifactOf(subject.store(), query),
    sessions: () => sessionsOf(subject, titles),
    approvals: (query) => approvalsOf(subject.store(), titles, query),
    usage: (query) => usageOf(subject, query),
    principals: async () =>
      (await subject.store().tasks.principals()).toSorted().slice(0, SHOWN.principals),
  };
  for (const [name, read] of Object.entries(reads)) {
    router.get(`/api/${name}`, async (ctx: Context) => {
      ctx.body = await read(ctx.URL.searchParams);
    });
  }
}
