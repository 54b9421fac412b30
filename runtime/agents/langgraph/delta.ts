/** One text in terms of another. It is what a superstep records, so part of the stored format. */
export type Delta = (string | [from: number, to: number])[];

/** A repeat that is shorter than this is not worth pointing at. */
const BLOCK = 32;

/** Where each block of the text first stands. */
function blocksOf(text: string): Map<string, number> {
  const blocks = new Map<string, number>();
  for (let at = 0; at + BLOCK <= text.length; at += BLOCK) {
    const block = text.slice(at, at + BLOCK);
    if (!blocks.has(block)) blocks.set(block, at);
  }
  return blocks;
}

/**
 * Spells `after` as new text and ranges of `before`. Comparing text, and not values, finds what a
 * graph repeats wherever it has moved: a subgraph, for one, writes the whole state back.
 */
export function deltaOf(before: string, after: string): Delta {
  const blocks = blocksOf(before);
  const delta: Delta = [];
  let spelled = 0;
  for (let at = 0; at < after.length;) {
    const found = blocks.get(after.slice(at, at + BLOCK));
    if (found === undefined) {
      at++;
      continue;
    }
    let [from, to, start] = [found, found, at];
    while (start > spelled && before[from - 1] === after[start - 1])
      [from, start] = [from - 1, start - 1];
    for (; at < after.length && before[to] === after[at]; at++) to++;
    if (start > spelled) delta.push(after.slice(spelled, start));
    delta.push([from, to]);
    spelled = at;
  }
  return spelled < after.length ? [...delta, after.slice(spelled)] : delta;
}

export function applyDelta(before: string, delta: Delta): string {
  return delta
    .map((piece) => (typeof piece === 'string' ? piece : before.slice(...piece)))
    .join('');
}
