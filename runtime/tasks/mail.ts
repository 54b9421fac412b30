import type { Letter } from '../../storage/records.js';
import { Chore } from '../chore.js';
import type { Services } from '../services/services.js';
import { CommitRefused } from './commit.js';
import type { LiveTasks } from './live-tasks.js';

/** Delivers the cancels and signals that other replicas took for this one's tasks. */
export class Mail extends Chore {
  constructor(services: Services, tasks: LiveTasks) {
    const { replicas, news } = services.store;
    /** One task's letters, in order, since the first signal is the one that counts. */
    async function deliver(letters: Letter[]): Promise<void> {
      try {
        for (const letter of letters) {
          await tasks.offer(letter.taskId, { command: letter.command });
          await replicas.discard(letter);
        }
      } catch (error) {
        // The task has changed hands, and its letters go with it.
        if (!(error instanceof CommitRefused)) throw error;
      }
    }
    super(services, 'could not deliver a command from another replica', async () => {
      const letters = await replicas.letters();
      const taskIds = [...new Set(letters.map(({ taskId }) => taskId))];
      await Promise.all(
        taskIds.map((id) => deliver(letters.filter(({ taskId }) => taskId === id))),
      );
    });
    news.on('mail', () => this.ask());
  }
}
