import { expect } from 'vitest';
import type { Turn } from '../../index.js';
import { deferred } from '../../runtime/deferred.js';

/** An agent whose turns the test plays by hand. It ignores its signal. */
export function puppet() {
  const turns: (Turn & { end: (value?: unknown) => void; crash: (error: unknown) => void })[] = [];
  return {
    description: 'Does what the test says',
    turns,
    texts: () => turns.map(({ text }) => text),
    run(turn: Turn) {
      const outcome = deferred<unknown>();
      const end = (value?: unknown) => outcome.resolve(value);
      turns.push(Object.assign(turn, { end, crash: (error) => outcome.reject(error) }));
      return outcome.promise;
    },
    /** The turn that was started with this text, once it has begun. */
    async turn(text: string) {
      await expect.poll(() => turns.map((turn) => turn.text)).toContain(text);
      return turns.findLast((turn) => turn.text === text)!;
    },
  };
}
