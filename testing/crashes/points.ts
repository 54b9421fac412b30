/**
 * Where a crash can fall. Only a commit changes what a restart finds, so two points for each cover
 * them all: just before it, when the most has happened outside, and just after, when the least has.
 */
import { isActive, stateName, textOf } from '../../machines/protocol/a2a.js';
import { quote } from '../../machines/protocol/errors.js';
import type { StepEntry, StepKind } from '../../machines/step-log.js';
import type { Commit } from '../../storage/records.js';
import type { Side } from '../mortal-store.js';

export interface Point {
  /** Names the commit in any run that goes the same way, however its contents are batched. */
  key: string;
  side: Side;
  taskId: string;
  /** Finishes the sentence "A crash …". */
  where: string;
}

/** One thing that a commit holds. On each side, the highest rank describes the commit. */
interface News extends Partial<Record<Side, [rank: number, where: string]>> {
  key: string;
}

const NOUNS: Record<StepKind, string> = {
  step: 'the step',
  sleep: 'the sleep',
  ask: 'the question',
  callback: 'the callback',
  wait: 'the wait for',
};

function stored(key: string, rank: number, what: string): News {
  return {
    key,
    before: [rank, `before ${what} is stored`],
    after: [rank, `just after ${what} is stored`],
  };
}

/** Follows the commits of one task. */
class Story {
  readonly #steps = new Map<string, { kind: StepKind; words: string }>();
  readonly #counts = new Map<string, number>();
  /** The steps that run and the waits that are not over. */
  readonly #open = new Set<string>();
  #latestKey = '';
  #state?: string;
  #isSeated = false;

  newsIn(commit: Commit): News[] {
    const news = [
      ...this.#newsOfTask(commit),
      ...(commit.steps ?? []).flatMap((entry) => this.#newsOfStep(entry) ?? []),
    ].map((one) => ({ ...one, key: `${one.key} #${this.#count(one.key)}` }));
    if (!commit.task.seat && isActive(commit.task.state)) news.push(this.#rest());
    this.#latestKey = news.at(-1)?.key ?? this.#latestKey;
    return news.length > 0 ? news : [this.#output()];
  }

  /** The pieces of a stream share a key, so that only the first is a point. */
  #output(): News {
    const [step] = this.#openOnes((kind) => kind === 'step');
    const where = step ? `in ${step}, during its work` : 'as the task reports something';
    return { key: `output ${this.#latestKey}`, after: [0, where] };
  }

  #openOnes(isWanted: (kind: StepKind) => boolean): string[] {
    return [...this.#steps].flatMap(([id, { kind, words }]) =>
      this.#open.has(id) && isWanted(kind) ? words : [],
    );
  }

  #count(key: string): number {
    this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
    return this.#counts.get(key) ?? 0;
  }

  #rest(): News {
    const waits = this.#openOnes((kind) => kind !== 'step').join(' and ');
    return {
      key: `rest #${this.#count('rest')}`,
      before: [1, 'before the task is set aside to wait'],
      after: [3, `during ${waits || 'the delay before a retry'}`],
    };
  }

  *#newsOfTask({ task: { state, seat }, events }: Commit): Generator<News> {
    for (const event of events) {
      const message = 'status' in event && event.received;
      if (message) yield stored('message', 3, `the message ${quote(textOf(message.parts))}`);
    }
    if (seat?.holds && !this.#isSeated) {
      yield {
        key: 'seat',
        before: [1, 'as the task is taken up'],
        after: [1, 'before run is called'],
      };
    }
    if (state !== this.#state && !isActive(state)) {
      const name = stateName(state);
      yield {
        key: state,
        before: [4, `before the task is stored as ${name}`],
        after: [4, `once the task is stored as ${name}, before its caller is told`],
      };
    }
    [this.#state, this.#isSeated] = [state, !!seat?.holds];
  }

  #newsOfStep(entry: StepEntry): News | undefined {
    if (entry.type === 'signal') return stored('signal', 4, `the signal ${quote(entry.name)}`);
    if (entry.type === 'run') return { key: 'run', before: [0, 'at the top of run'] };
    if (!('step' in entry)) return undefined;
    if (entry.type === 'began' && !this.#steps.has(entry.step)) {
      const words = `${NOUNS[entry.kind]} ${quote(entry.name)}`;
      const round = this.#count(words);
      const numbered = round > 1 ? `${words} (#${round})` : words;
      this.#steps.set(entry.step, { kind: entry.kind, words: numbered });
    }
    const { kind, words } = this.#steps.get(entry.step) ?? {};
    const key = `${entry.type} ${entry.step}`;
    if (entry.type === 'began') {
      this.#open.add(entry.step);
      const after: News['after'] =
        kind === 'step' ? [5, `in ${words}, before its work`] : [2, `as ${words} begins`];
      return { key, before: [2, `before ${words} begins`], after };
    }
    if (entry.type !== 'ended' && entry.type !== 'faltered') return undefined;
    this.#open.delete(entry.step);
    const before: News['before'] =
      kind === 'step' ? [5, `in ${words}, after its work`] : [2, `as ${words} ends`];
    return { key, before, after: [2, `just after ${words}`] };
  }
}

/** Follows the commits of one run of a scenario. */
export class Chronicle {
  /** In the order in which they came. */
  readonly points: Point[] = [];
  readonly #stories = new Map<string, { number: number; story: Story }>();
  readonly #seen = new Set<string>();

  /** Returns every key by which the commit is known. */
  note(commit: Commit): string[] {
    const { taskId } = commit.task;
    const task = this.#stories.get(taskId) ?? { number: this.#stories.size, story: new Story() };
    this.#stories.set(taskId, task);
    const news = task.story.newsIn(commit).map((one) => ({ ...one, key: task.number + one.key }));
    for (const side of ['before', 'after'] as const) {
      const told = news.flatMap(({ key, [side]: words }) => (words ? { key, words } : []));
      const [first] = told.sort((a, b) => b.words[0] - a.words[0]);
      if (!first || this.#seen.has(side + first.key)) continue;
      this.#seen.add(side + first.key);
      this.points.push({ key: first.key, side, taskId, where: first.words[1] });
    }
    return news.map(({ key }) => key);
  }
}
