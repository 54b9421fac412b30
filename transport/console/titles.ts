import { textOf } from '../../machines/protocol/a2a.js';
import { Lanes } from '../../runtime/lanes.js';
import type { Subject } from './subject.js';
import type { TaskName } from './views.js';

const TITLE_CHARS = 200;
const REMEMBERED = 4096;

/** Names tasks by their first words. Those never change, and a message can be megabytes long. */
export class Titles {
  readonly #subject: Subject;
  readonly #known = new Map<string, string>();
  /** One at a time, or a page of large messages would all be in memory at once. */
  readonly #reads = new Lanes(1);

  constructor(subject: Subject) {
    this.#subject = subject;
  }

  async nameOf(taskId: string): Promise<TaskName> {
    const title =
      this.#known.get(taskId) ?? (await this.#reads.run('all', () => this.#read(taskId)));
    return { taskId, title: title ?? '' };
  }

  async #read(taskId: string): Promise<string | undefined> {
    const [first] =
      (await this.#subject.store().tasks.events(taskId, { after: 0, through: 1 })) ?? [];
    if (!first || !('status' in first.event)) return undefined;
    const text = textOf(first.event.received?.parts ?? []).trimStart();
    // Copied, because a slice would keep the whole message in memory.
    const title = Buffer.from(text.slice(0, TITLE_CHARS)).toString();
    if (this.#known.size >= REMEMBERED) this.#known.clear();
    this.#known.set(taskId, title);
    return title;
  }
}
