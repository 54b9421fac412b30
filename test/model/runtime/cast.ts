import type { Turn } from '../../../index.js';
import { type Deferred, deferred } from '../../../runtime/deferred.js';
import type { Ending, Model, ModelTurn } from './model.js';

/** Unless it ends at once, a turn waits for the history to play it. */
export type Manner = 'heeds its signal' | 'ignores its signal' | Ending;

/** The agent. It tells the model each thing that it does. */
export class Cast {
  readonly description = 'Does what the history says';
  readonly #model: Model;
  readonly #violated: (error: unknown) => void;
  readonly #parts = new Map<ModelTurn, { turn: Turn; outcome: Deferred<unknown> }>();
  #pieces = 0;

  constructor(model: Model, violated: (error: unknown) => void) {
    this.#model = model;
    this.#violated = violated;
  }

  run(turn: Turn) {
    const outcome = deferred<unknown>();
    try {
      const played = this.#model.started(turn);
      this.#parts.set(played, { turn, outcome });
      turn.state.turns = [...((turn.state.turns as string[]) ?? []), played.name];
      turn.remember(played.name);
      const manner = (turn.message.metadata?.manner ?? 'heeds its signal') as Manner;
      if (manner === 'heeds its signal') {
        turn.signal.addEventListener('abort', () => this.end(played, 'failed'));
      } else if (manner !== 'ignores its signal') {
        this.write(played);
        this.end(played, manner);
      }
    } catch (error) {
      this.#violated(error);
    }
    return outcome.promise;
  }

  abandon(memo: string) {
    try {
      this.#model.abandoned(memo);
    } catch (error) {
      this.#violated(error);
    }
  }

  isAborted(played: ModelTurn) {
    return this.#parts.get(played)!.turn.signal.aborted;
  }

  /** Also for a turn that is over, whose words must then go nowhere. */
  write(played: ModelTurn) {
    const piece = `${++this.#pieces};`;
    if (this.#counts(played)) played.written += piece;
    else this.#model.tally.add('late write');
    void this.#parts.get(played)!.turn.write(piece);
  }

  progress(played: ModelTurn) {
    this.#parts.get(played)!.turn.progress('busy');
  }

  end(played: ModelTurn, ending: Ending) {
    const { turn, outcome } = this.#parts.get(played)!;
    if (this.#counts(played)) played.ending = ending;
    else if (ending !== 'failed') this.#model.tally.add('late result');
    played.returnedAt ??= this.#model.now;
    if (ending === 'failed') outcome.reject(new Error('the agent threw'));
    else if (ending === 'input_required') outcome.resolve(turn.inputRequired('?', played.name));
    else if (ending === 'auth_required') outcome.resolve(turn.authRequired('?', played.name));
    else outcome.resolve(ending === 'rejected' ? turn.reject('no') : undefined);
  }

  #counts(played: ModelTurn) {
    return !played.returnedAt && !this.isAborted(played);
  }
}
