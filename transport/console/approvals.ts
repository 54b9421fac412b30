/** The questions that wait for a role, whichever it is. */
import { setImmediate } from 'node:timers/promises';
import { textOf } from '../../machines/protocol/a2a.js';
import { withoutRole } from '../../machines/protocol/approvals.js';
import type { TaskRecord } from '../../storage/records.js';
import type { StoreReader } from '../../storage/store.js';
import { positionOf, rowOf, spell } from './listing.js';
import type { Titles } from './titles.js';
import type { ApprovalRow, Approvals } from './views.js';

const PAGE_SIZE = 50;
const QUESTION_CHARS = 400;
const SEARCHED = { atOnce: 500, forAPage: 5000 };

async function questionOf(store: StoreReader, { taskId, lastStatus }: TaskRecord): Promise<string> {
  const range = { after: lastStatus - 1, through: lastStatus };
  const [last] = (await store.tasks.events(taskId, range)) ?? [];
  const asked = last && 'status' in last.event ? last.event.status.message : undefined;
  const parts = withoutRole(asked?.parts ?? []);
  const text = textOf(parts) || JSON.stringify(parts);
  return text.length > QUESTION_CHARS ? `${text.slice(0, QUESTION_CHARS)}…` : text;
}

/** Each role has an index, but none has them all, so this looks through the paused tasks. */
export async function approvalsOf(
  store: StoreReader,
  titles: Titles,
  query: URLSearchParams,
): Promise<Approvals> {
  const paused = { states: ['TASK_STATE_INPUT_REQUIRED'], order: 'oldest' } as const;
  const approvals: ApprovalRow[] = [];
  let after = positionOf(query, 'after');
  for (let searched = 0; ; await setImmediate()) {
    const records = await store.tasks.list({ ...paused, after, limit: SEARCHED.atOnce });
    for (const record of records) {
      const { approver: role } = record;
      const isFull = role !== undefined && approvals.length === PAGE_SIZE;
      if (after && (isFull || searched === SEARCHED.forAPage)) {
        return { approvals, later: spell(after) };
      }
      if (role !== undefined) {
        const question = await questionOf(store, record);
        approvals.push({ ...(await rowOf(titles, record)), role, question });
      }
      after = record;
      searched++;
    }
    if (records.length < SEARCHED.atOnce) return { approvals };
  }
}
