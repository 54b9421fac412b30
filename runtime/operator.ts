import type { EventEmitter } from 'node:events';
import type { AnyActorRef } from 'xstate';
import type { Commit, SessionId } from '../storage/records.js';
import type { Replicas, StoreReader } from '../storage/store.js';
import type { UsageQuery } from '../storage/usage.js';
import type { Usage } from './agent.js';
import type { UsageReport } from './operations/usage.js';

/** The view across principals, for the console and the metrics. No A2A binding is handed it. */
export interface Operator {
  readonly store: StoreReader;
  readonly replicas: Pick<Replicas, 'name' | 'sessions'>;
  /** Listeners run inside the runtime's own work, so they must be quick and must not throw. */
  readonly events: EventEmitter<OperatorEvents>;
  activity(): Activity;
  /** Rejects with invalid params for a day that is none. */
  usage(query: UsageQuery): Promise<UsageReport>;
  /** The task and session actors that are alive. */
  actors(): AnyActorRef[];
}

export interface OperatorEvents {
  committed: [commit: Commit, ms: number];
  commitFailed: [error: unknown];
  /** An agent's `run` has settled. */
  turnEnded: [ms: number];
  /** So has one attempt at a step. */
  stepEnded: [ms: number];
  modelUsed: [usage: Usage];
  /** The last commit of a shutdown is made. The store stays open a moment for what is waited for. */
  closing: [waitFor: (reading: Promise<unknown>) => void];
}

/** What is in flight, which the store does not know. */
export interface Activity {
  sessions: SessionActivity[];
  slots: { size: number; inUse: number };
  /** The principals that hold all the slots they may. */
  atTheirShare: string[];
  openStreams: number;
  /** The other replicas, whose activity is not in this. */
  others: number;
}

export interface SessionActivity extends SessionId {
  /** The state of the session chart. */
  state: 'restored' | 'waiting' | 'running' | 'stopping' | 'stuck';
  /** The task whose turn holds the session. */
  holder: string | null;
  queue: string[];
}
