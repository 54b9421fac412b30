/**
 * What a state directory belongs to, as named facts: `{ entry: 'greeter', model: 'none' }`.
 * Stored sessions and paused tasks only make sense to the code that wrote them.
 */
export type Binding = Record<string, string>;

/** Starts a value that stands for content and would tell a person nothing. */
export const DIGEST_PREFIX = 'sha256:';

/** One phrase for each fact that differs. */
export function bindingChanges(stored: Binding, current: Binding): string[] {
  const names = new Set([...Object.keys(stored), ...Object.keys(current)]);
  return [...names].flatMap((name) => {
    const [before, after] = [stored[name], current[name]];
    if (before === after) return [];
    if (before === undefined) return `${name} was added`;
    if (after === undefined) return `${name} was removed`;
    if (before.startsWith(DIGEST_PREFIX)) return `${name} changed`;
    return `${name} changed from ${JSON.stringify(before)} to ${JSON.stringify(after)}`;
  });
}
