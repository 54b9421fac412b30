/** What the console's server tells its page. */
import type { TaskState } from '../../machines/protocol/a2a.js';
import type { Thrown } from '../../machines/step-log.js';
import type { Failure, StepState, StepView } from '../../machines/step-view.js';
import type { DailyUsage } from '../../storage/usage.js';

/** The principal of the tasks that the console starts. No credential gives one of this kind. */
export const OPERATOR = 'operator:local';

export interface Slots {
  size: number;
  inUse: number;
}

export interface Overview {
  /** The agent's name, or the state directory's path. */
  subject: string;
  /** The agents to choose from, if there are several. */
  set?: string[];
  /** By the server's clock, which made every other time. The browser's may be another machine's. */
  now: number;
  /** Its servers are replicas, which hand tasks over to each other. */
  hasReplicas: boolean;
  /** Left out for a state directory, which can only be read. */
  live?: {
    slots: Slots;
    /** This one's name. */
    replica?: string;
    /** How many other replicas there are. The slots and the busy sessions are this one's. */
    others: number;
    refusal?: string;
    /** The URIs of the extensions that the agent requires, which the console names for the operator. */
    extensions: string[];
  };
}

/** What the stream of changes says. After `closing`, the store is open only for a last read. */
export type Change = 'changed' | 'closing';

export interface TaskName {
  taskId: string;
  /** The opening words of its first message. */
  title: string;
}

export interface TaskRow extends TaskName {
  principal: string;
  contextId: string;
  state: TaskState;
  statusAt: number;
}

export interface Listing {
  tasks: TaskRow[];
  /** Under every filter but that by state. */
  counts: [TaskState, number][];
  /** The `before` of the next page, if there is one. */
  older?: string;
  /** That of the page before, if there is one. The first page's is empty. */
  newer?: string;
}

export type Wait =
  /** `first` is what the whole queue waits on, and is `behind` itself when nothing is between. */
  | { for: 'task'; behind: TaskName; ahead: number; first: TaskName; session: SessionState }
  /** A free slot can be denied it: for its principal's `share`, or for the `memory` that it needs. */
  | { for: 'slot'; slots: Slots; lacks?: 'share' | 'memory' }
  /** For a slot of the named replica, which has its session, or else of whichever takes that. */
  | { for: 'replica'; name?: string }
  /** `deadline` is when it fails unanswered. There is none if one of its own waits ends sooner. */
  | { for: 'caller'; deadline?: number; role?: string }
  /** A sleep, a callback or a retry's delay. `until` is when the first of them is due. */
  | { for: 'steps'; until?: number }
  /** Its session is held back after a start, while tasks that may have caused a crash go first. */
  | { for: 'recovery' }
  /** The task has ended, and its agent still runs and holds the session. */
  | { for: 'agent' }
  /** The task is stored as submitted or working, and only a server could say more. */
  | { for: 'server'; goesOn: boolean };

export interface Link {
  relation: 'parent' | 'retryOf' | 'supersedes';
  taskId: string;
  agentInterface: string;
  /** Whether this store has that task. */
  stored: boolean;
}

export interface SessionArtifactRow {
  id: string;
  name?: string;
  mediaType: string;
  bytes: number;
  /** When it expires, or has been idle for too long. */
  until?: number;
}

export interface TaskView extends TaskRow {
  lastEvent: number;
  revision: number;
  /** That of its stored snapshot, such as `working.waiting`. */
  chartState: string;
  turn: number;
  /** How often in a row a server has died under it with no step finished. */
  recoveries?: number;
  ticketRunId?: string;
  links: Link[];
  wait?: Wait;
  sessionArtifacts: SessionArtifactRow[];
  /** The replica that has its session, while its turn is queued or running. */
  replica?: string;
  /** It has failed, and this server can begin it again with its finished steps. */
  canRetry: boolean;
}

/** What an agent or a caller wrote is text here, without secrets and cut short. */
export interface StepRow extends Omit<
  StepView,
  'question' | 'arguments' | 'result' | 'error' | 'tries'
> {
  question?: string;
  arguments?: string;
  result?: string;
  error?: string;
  /** The same with its causes and stacks. */
  chain?: Thrown[];
  /** The last few. */
  tries?: { beganAt: number; endedAt?: number; error?: string }[];
  /** One of its texts goes on. */
  isCut?: boolean;
}

export interface Steps {
  steps: StepRow[];
  /** Counted from 1. */
  page: number;
  pages: number;
  /** Of all the task's steps, as are the `waits`. */
  counts: [StepState, number][];
  /** The first few that are waiting or between attempts, the soonest due first. */
  waits: StepRow[];
  /** The last few times, among this page's steps, that the task went on in a new process. */
  restarts: number[];
  failure?: Failure;
}

export type SessionState = 'restored' | 'idle' | 'waiting' | 'running' | 'stopping' | 'stuck';

/** A stuck session still has a holder, but has given its slot back. */
export const holdsSlot = (state: SessionState): boolean =>
  state === 'running' || state === 'stopping';

export interface SessionRow {
  principal: string;
  contextId: string;
  state: SessionState;
  holder?: TaskName;
  /** The head of the queue; `queued` counts all of it. */
  queue: TaskName[];
  queued: number;
  /** The other replica that has it. */
  replica?: string;
}

export interface Sessions {
  /** Those that hold a slot first, then the stuck, then the longest queues; `busy` counts them all. */
  sessions: SessionRow[];
  busy: number;
  stored: number;
  /** Those that other replicas have. */
  elsewhere: SessionRow[];
  hasMoreElsewhere: boolean;
}

export interface ApprovalRow extends TaskRow {
  role: string;
  /** Its opening words. */
  question: string;
}

export interface Approvals {
  /** The longest waiting first. A page can be short, or empty, and still have a next. */
  approvals: ApprovalRow[];
  /** The `after` of the next page, if there is one. */
  later?: string;
}

export interface Spent extends Omit<DailyUsage, 'day' | 'principal' | 'model'> {
  name: string;
  totalTokens: number;
}

export interface Spending {
  /** The largest, or the latest days; `count` counts them all. */
  sums: Spent[];
  count: number;
}

export interface Usage {
  since: string;
  until: string;
  total: Spent;
  principals: Spending;
  models: Spending;
  days: Spending;
}
