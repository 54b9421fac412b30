import { isActive, isPaused } from '../../machines/protocol/a2a.js';
import { propertyOf } from '../../machines/protocol/errors.js';
import { OUTFITTER_KEY } from '../../machines/protocol/lineage.js';
import { taskNotFound } from '../../machines/protocol/protocol-error.js';
import { foldTask } from '../../machines/task-log.js';
import { chartStateOf } from '../../machines/task-terms.js';
import { outlastsItsServer } from '../../machines/task.js';
import {
  deadlineOf,
  type StoredArtifact,
  type TaskRecord,
  type TurnInput,
} from '../../storage/records.js';
import type { StoreReader } from '../../storage/store.js';
import { rowOf } from './listing.js';
import type { Subject } from './subject.js';
import type { Titles } from './titles.js';
import type { Link, SessionArtifactRow, SessionState, TaskView, Wait } from './views.js';

const RELATIONS = ['parent', 'retryOf', 'supersedes'] as const;

/** Whoever's it is. */
export async function storedTask(store: StoreReader, taskId: string): Promise<TaskRecord> {
  const record = await store.tasks.get(taskId);
  if (!record) throw taskNotFound(taskId);
  return record;
}

/** What a task began with. It outlasts the task only if its steps can be kept for a retry. */
export async function firstInputOf(
  { tasks }: StoreReader,
  taskId: string,
): Promise<TurnInput | undefined> {
  return (await tasks.carry(taskId))?.firstInput ?? tasks.input(taskId);
}

async function linksOf(store: StoreReader, record: TaskRecord): Promise<Link[]> {
  const lineage = foldTask(record, (await store.tasks.outline(record)) ?? []).metadata?.[
    OUTFITTER_KEY
  ];
  const links: Link[] = [];
  for (const relation of RELATIONS) {
    const locator = propertyOf(lineage, relation);
    const [taskId, agentInterface] = ['taskId', 'agentInterface'].map((name) =>
      propertyOf(locator, name),
    );
    if (typeof taskId !== 'string' || typeof agentInterface !== 'string') continue;
    links.push({ relation, taskId, agentInterface, stored: !!(await store.tasks.get(taskId)) });
  }
  return links;
}

/** Nothing if the task is first in its session. */
async function waitBehindOthers(
  titles: Titles,
  { state, holder, queue }: { state: SessionState; holder: string | null; queue: string[] },
  taskId: string,
): Promise<Wait | undefined> {
  const line = [...(holder ? [holder] : []), ...queue];
  const ahead = line.slice(0, line.lastIndexOf(taskId));
  const [first, behind] = [ahead[0], ahead.at(-1)];
  if (!first || !behind) return undefined;
  return {
    for: 'task',
    ahead: ahead.length,
    behind: await titles.nameOf(behind),
    first: await titles.nameOf(first),
    session: state,
  };
}

/** For a task that is in none of this server's queues. */
async function waitElsewhere(
  store: StoreReader,
  titles: Titles,
  record: TaskRecord,
): Promise<Wait | undefined> {
  const { taskId } = record;
  const session = await store.sessions.get(record);
  const { holder, queue, elsewhere: name } = session;
  const isWaiting = holder === taskId ? name === undefined : queue.includes(taskId);
  if (!isWaiting) return undefined;
  const state = name === undefined ? 'waiting' : session.state;
  const behind = await waitBehindOthers(titles, { state, holder, queue }, taskId);
  return behind ?? { for: 'replica', name };
}

async function waitOf(
  subject: Subject,
  titles: Titles,
  record: TaskRecord,
): Promise<Wait | undefined> {
  const { live } = subject;
  const { taskId, state, statusAt, snapshot } = record;
  const until = snapshot.context.waits?.until;
  if (isPaused(state)) {
    const timeoutMs = live?.service.settings.pauseTimeoutMs;
    const deadline = timeoutMs ? statusAt + timeoutMs : Infinity;
    const role = record.approver;
    return { for: 'caller', deadline: deadline < (until ?? Infinity) ? deadline : undefined, role };
  }
  if (chartStateOf(snapshot) === 'working.waiting') return { for: 'steps', until };
  if (!live) {
    return isActive(state) ? { for: 'server', goesOn: outlastsItsServer(snapshot) } : undefined;
  }

  const { sessions, slots, atTheirShare } = live.service.operator().activity();
  if (!isActive(state)) {
    const held = sessions.find(({ holder }) => holder === taskId);
    return held?.state === 'stopping' || held?.state === 'stuck' ? { for: 'agent' } : undefined;
  }
  const session = sessions.find(({ holder, queue }) => holder === taskId || queue.includes(taskId));
  if (!session) return waitElsewhere(subject.store(), titles, record);
  if (!session.queue.includes(taskId)) return undefined;
  if (session.state === 'restored') return { for: 'recovery' };
  const denied = atTheirShare.includes(record.principal) ? 'share' : 'memory';
  const lacks = slots.inUse < slots.size ? denied : undefined;
  return (await waitBehindOthers(titles, session, taskId)) ?? { for: 'slot', slots, lacks };
}

async function replicaOf(subject: Subject, record: TaskRecord): Promise<string | undefined> {
  if (!record.seat) return undefined;
  const { principal, contextId } = record;
  const operator = subject.live?.service.operator();
  const isHere = operator
    ?.activity()
    .sessions.some((one) => one.principal === principal && one.contextId === contextId);
  return isHere ? operator?.replicas.name : (await subject.store().sessions.get(record)).elsewhere;
}

function artifactRowOf(artifact: StoredArtifact): SessionArtifactRow {
  const { id, name, mediaType, bytes } = artifact;
  const until = deadlineOf(artifact);
  return { id, name, mediaType, bytes, until: until === Infinity ? undefined : until };
}

/** All but the task's log and its steps, which the page reads apart and keeps. */
export async function taskViewOf(
  subject: Subject,
  titles: Titles,
  taskId: string,
): Promise<TaskView> {
  const store = subject.store();
  const record = await storedTask(store, taskId);
  return {
    ...(await rowOf(titles, record)),
    lastEvent: record.lastEvent,
    revision: record.revision,
    chartState: chartStateOf(record.snapshot),
    turn: record.snapshot.context.turn,
    recoveries: record.snapshot.context.recoveries,
    ticketRunId: record.ticketRunId,
    links: await linksOf(store, record),
    wait: await waitOf(subject, titles, record),
    sessionArtifacts: (await store.sessions.artifacts(record)).map(artifactRowOf),
    replica: await replicaOf(subject, record),
    canRetry:
      record.state === 'TASK_STATE_FAILED' &&
      subject.live?.service.agent.resumable === true &&
      (await firstInputOf(store, taskId)) !== undefined,
  };
}
