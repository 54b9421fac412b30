/** The questions that wait for a role, whichever it is. */
import { setImmediate } from 'node:timers/promises';
import { withoutRole } from '../../machines/protocol/approvals.js';
import type { TaskRecord } from '../../storage/records.js';
import type { StoreReader } from '../../storage/store.js';
import { cutTo, wordsOf } from './excerpts.js';
import { positionOf, rowOf, spell } from './listing.js';
import type { Titles } from './titles.js';
import type { ApprovalRow, Approvals } from './views.js';

const PAGE_SIZE = 50;
const QUESTION_CHARS = 400;
const SEARCHED_AT_ONCE = 500;

async function questionOf(store: StoreReader, { taskId, lastStatus }: TaskRecord): Promise<string> {
  const range = { after: lastStatus - 1, through: lastStatus };
  const [last] = (await store.tasks.events(taskId, range)) ?? [];
  const asked = last && 'status' in last.event ? last.event.status.message : undefined;
  return cutTo(QUESTION_CHARS, wordsOf(withoutRole(asked?.parts ?? [])));
}

/** Each role has an index, but none has them all, so this looks through the paused tasks. */
export async function approvalsOf(
  store: StoreReader,
  titles: Titles,
  query: URLSearchParams,
  mostSearched = 5000,
): Promise<Approvals> {
  const paused = { states: ['TASK_STATE_INPUT_REQUIRED'], order: 'oldest' } as const;
  const approvals: ApprovalRow[] = [];
  let after = positionOf(query, 'after');
  for (let searched = 0; ; await setImmediate()) {
    const records = await store.tasks.list({ ...paused, after, limit: SEARCHED_AT_ONCE });
    for (const record of records) {
      const { approver: role } = record;
      const isFull = role !== undefined && approvals.length === PAGE_SIZE;
      if (after && (isFull || searched === mostSearched)) {
        return { approvals, later: spell(after) };
      }
      if (role !== undefined) {
        const question = await questionOf(store, record);
        approvals.push({ ...(await rowOf(titles, record)), role, question });
      }
      after = record;
      searched++;
    }
    if (records.length < SEARCHED_AT_ONCE) return { approvals };
  }
}
