import type { Part } from '../../machines/protocol/a2a.js';
import type { TaskRecord } from '../../storage/records.js';
import { StoreDamaged } from '../../storage/store.js';
import type { Services } from '../services/services.js';
import type { LiveSession, LiveSessions } from '../sessions/live-sessions.js';
import type { LiveTasks } from './live-tasks.js';

/** What the task asked for when it last wanted a credential, if its turn was to be given one. */
async function questionOf({ store }: Services, record: TaskRecord): Promise<Part[] | undefined> {
  if (record.snapshot.context.input !== 'credential') return undefined;
  const outline = (await store.tasks.outline(record)) ?? [];
  const statuses = outline.flatMap(({ event }) => ('status' in event ? event.status : []));
  return statuses.findLast(({ state }) => state === 'TASK_STATE_AUTH_REQUIRED')?.message?.parts;
}

/**
 * Takes over the sessions that the last server left busy, and tells each of their tasks that it was
 * interrupted. The charts decide what follows. No turn starts until the returned function is called.
 */
export async function recover(
  services: Services,
  sessions: LiveSessions,
  tasks: LiveTasks,
): Promise<() => void> {
  const { store, clock } = services;

  async function interrupt(session: LiveSession, taskId: string): Promise<void> {
    const record = await store.tasks.get(taskId);
    if (!record?.seat) throw new StoreDamaged(`task ${taskId} is in a queue, but has no seat`);
    const { seat, bootId } = record;
    const question = await questionOf(services, record);
    const at = new Date(clock.now()).toISOString();
    await tasks.adopt({ ...record, seat }, session, { type: 'interrupt', bootId, at, question });
  }

  const restored = (await store.sessions.takeOver()).map((stored) => sessions.restore(stored));
  const interruptions = restored.flatMap((session) =>
    session.actor.getSnapshot().context.queue.map((taskId) => interrupt(session, taskId)),
  );
  // Even after a failure, so that none is still under way when the store is closed.
  await Promise.allSettled(interruptions);
  await Promise.all(interruptions);

  return () => {
    // Slots go to those who ask first.
    for (const session of restored.toSorted((a, b) => a.firstPlace - b.firstPlace)) {
      session.actor.send({ type: 'recovered' });
      session.release();
    }
  };
}
