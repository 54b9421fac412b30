import type { Bounds, Commit } from '../../storage/records.js';
import type { Refusal } from '../../storage/store.js';
import type { Limits } from '../services/services.js';
import type { TurnHost } from '../turn/turn-draft.js';

const MAX_ORPHAN_RECEIPTS = 1_000_000;

export function boundsOf({ maxTasks, maxTasksPerPrincipal, maxSessions }: Limits): Bounds {
  return { maxTasks, maxTasksPerPrincipal, maxSessions, maxOrphanReceipts: MAX_ORPHAN_RECEIPTS };
}

/** The store works, and would not take the commit. */
export class CommitRefused extends Error {
  readonly kind: Refusal['kind'];

  constructor({ kind, reason }: Refusal) {
    super(reason);
    this.kind = kind;
  }
}

/** Resolves once the commit is synced, and tells the operator how it went. */
export async function commit({ store, limits, events }: TurnHost, change: Commit): Promise<void> {
  const began = performance.now();
  const refusal = await store.tasks.commit(change, boundsOf(limits)).catch((error: unknown) => {
    events.emit('commitFailed', error);
    throw error;
  });
  if (refusal) throw new CommitRefused(refusal);
  events.emit('committed', change, performance.now() - began);
}
