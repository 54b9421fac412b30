import { PAUSED_STATES } from '../../machines/protocol/a2a.js';
import { pinsIn } from '../pins.js';
import type { Bounds } from '../records.js';
import { StoreFull, type Upkeep } from '../store.js';
import { erase } from './erasure.js';
import type { GroupCommit } from './group-commit.js';
import type { Keyspace } from './keyspace.js';
import { type Ceiling, keys, scopes } from './layout.js';
import { forgetOrphans } from './receipts.js';
import { dropExcess, type Keeper, shed } from './retention.js';
import { expireAnywhere } from './session-artifacts.js';
import { findWaiters } from './steps.js';
import { readSummary } from './summaries.js';
import { findTasks, principalScopes } from './task-index.js';
import type { Transaction } from './transaction.js';

/** Clean-up goes in transactions of this many things, so that other commits get in between. */
const BATCH = 1000;
/** An erasure may be long, and goes on beside full service. */
const ERASURE_BATCH = 50;

/** A tiny write fits in pages that a file has to spare, even when no task does. */
const PROBE_BYTES = 256 * 1024;

/** Room on the disk that is kept for clean-up alone. */
export interface Reserve {
  keep(): void;
  /** Says whether there was any. */
  spend(): boolean;
}

export interface UpkeepParts {
  rows: Keyspace;
  writes: GroupCommit;
  keeper: Keeper;
  reserve?: Reserve;
}

/**
 * One transaction that removes up to `limit` things. Removing takes room before it gives any, so on
 * a full disk the limit shrinks, and at last the reserve goes.
 */
async function cleanUp<T>(
  { writes, reserve }: UpkeepParts,
  work: (writer: Transaction, limit: number) => T,
): Promise<T> {
  for (let limit = BATCH; ; limit = Math.ceil(limit / 10)) {
    try {
      return await writes.run((writer) => work(writer, limit));
    } catch (error) {
      if (!(error instanceof StoreFull) || (limit === 1 && !reserve?.spend())) throw error;
    }
  }
}

/** Stands for a ceiling that is not known, as in a store of format 1. */
const ANY_NUMBER: Ceiling = { tasks: Number.MAX_SAFE_INTEGER, sessions: Number.MAX_SAFE_INTEGER };

/** It looks at each principal only if one may be over its bounds, as when those have been lowered. */
async function trim(parts: UpkeepParts, bounds: Bounds): Promise<void> {
  const { rows, keeper } = parts;
  const { tasks, sessions } = readSummary(rows, scopes.everyone).ceiling ?? ANY_NUMBER;
  const mayExceed = tasks > bounds.maxTasksPerPrincipal || sessions > bounds.maxSessions;
  const crowded = new Set<string>();
  let left = [...(mayExceed ? principalScopes(rows) : []), scopes.everyone];
  while (left.length > 0) {
    left = await cleanUp(parts, (writer, limit) =>
      dropExcess(writer, left, bounds, keeper, limit, crowded),
    );
  }
  if (!mayExceed || crowded.size > 0) return;
  await cleanUp(parts, (writer) => {
    writer.summaries.edit(scopes.everyone).ceiling = {
      tasks: Math.min(tasks, bounds.maxTasksPerPrincipal),
      sessions: Math.min(sessions, bounds.maxSessions),
    };
  });
}

export function upkeepOf(parts: UpkeepParts): Upkeep {
  const { rows, writes, keeper, reserve } = parts;
  async function inBatches(remove: (writer: Transaction, limit: number) => number): Promise<void> {
    while (await cleanUp(parts, (writer, limit) => remove(writer, limit) === limit));
  }
  return {
    ...pinsIn(keeper.pins),
    pauses: async (page) =>
      findTasks(rows, scopes.everyone, { ...page, states: PAUSED_STATES, order: 'oldest' }),
    waiters: async ({ after, limit }) => findWaiters(rows, after, limit),
    trim: (bounds) => trim(parts, bounds),
    erase: (what, bounds) =>
      cleanUp(parts, (writer, limit) =>
        erase(writer, what, bounds, keeper, Math.min(limit, ERASURE_BATCH)),
      ),
    usedBytes: async () => rows.usedBytes(),
    shed: (bytes, bounds) =>
      cleanUp(parts, (writer, limit) => shed(writer, bytes, bounds, keeper, limit)),
    expireArtifacts: (now) => inBatches((writer, limit) => expireAnywhere(writer, now, limit)),
    forgetReceipts: (droppedBy) =>
      inBatches((writer, limit) => forgetOrphans(writer, limit, droppedBy)),
    async probe() {
      await writes.run((writer) => writer.put(keys.probe, ' '.repeat(PROBE_BYTES)));
      await writes.run((writer) => writer.put(keys.probe, ''));
      reserve?.keep();
    },
  };
}
