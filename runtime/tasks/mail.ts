import type { Letter } from '../../storage/records.js';
import { Chore } from '../chore.js';
import type { Services } from '../services/services.js';
import { CommitRefused } from './commit.js';
import type { LiveTasks } from './live-tasks.js';

/** Delivers the cancels and signals that other replicas took for this one's tasks. */
export class Mail extends Chore {
  constructor(services: Services, tasks: LiveTasks) {
    const { replicas, news } = services.store;
    async function deliver(letter: Letter): Promise<void> {
      try {
        await tasks.offer(letter.taskId, { command: letter.command });
        await replicas.discard(letter);
      } catch (error) {
        // The task has changed hands, and the letter goes with it.
        if (!(error instanceof CommitRefused)) throw error;
      }
    }
    super(services, 'could not deliver a command from another replica', async () => {
      await Promise.all((await replicas.letters()).map(deliver));
    });
    news.on('mail', () => this.ask());
  }
}
