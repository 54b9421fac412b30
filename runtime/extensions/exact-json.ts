/** From here on JSON writes a number with an exponent, and nobody takes it for an exact integer. */
const EXPONENT_FROM = 1e21;

/**
 * Throws if `value` holds an integer past 2^53. A double cannot tell it from its neighbours, so
 * it may already have been rounded.
 */
export function checkExactIntegers(value: unknown, below = EXPONENT_FROM): void {
  if (typeof value === 'object' && value !== null) {
    for (const item of Object.values(value)) checkExactIntegers(item, below);
  } else if (typeof value === 'number') {
    const magnitude = Math.abs(value);
    if (magnitude <= Number.MAX_SAFE_INTEGER || (magnitude >= below && magnitude < Infinity))
      return;
    throw new RangeError(`an integer near ${value} cannot be held exactly; use a string for it`);
  }
}

/** `JSON.parse`, but it refuses an integer that it would round. */
export function parseExactJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  checkExactIntegers(value, /[[:,\s-]\d{22}|^\d{22}/.test(text) ? Infinity : EXPONENT_FROM);
  return value;
}
