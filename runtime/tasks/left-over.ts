import { ACTIVE_STATES } from '../../machines/protocol/a2a.js';
import { outlastsItsServer } from '../../machines/task.js';
import type { TaskRecord } from '../../storage/records.js';
import type { StoreReader } from '../../storage/store.js';

const PAGE = 500;

/** The ids of the queued, waiting and resumable tasks that a next start would go on with, in pages. */
export async function* tasksLeftOver({ tasks }: StoreReader): AsyncIterable<string[]> {
  for (let after: TaskRecord | undefined; ;) {
    const page = await tasks.list({ states: ACTIVE_STATES, order: 'oldest', after, limit: PAGE });
    yield page.filter(({ snapshot }) => outlastsItsServer(snapshot)).map(({ taskId }) => taskId);
    if (page.length < PAGE) return;
    after = page.at(-1);
  }
}
