import type { Json } from '../../machines/protocol/a2a.js';
import type { ToolTrace } from '../../machines/step-log.js';

/** A result that is larger reaches the model only as a stored artifact, or is an image. */
const MAX_CHARS = 100_000;

function shown(value: Json | undefined, redact: (text: string) => string): Json | undefined {
  if (value === undefined) return undefined;
  const json = JSON.stringify(value);
  const clean = redact(json);
  if (clean.length > MAX_CHARS) return `${clean.slice(0, MAX_CHARS).toWellFormed()}…`;
  try {
    return JSON.parse(clean) as Json;
  } catch {
    return clean; // the secret was a number, or spanned the JSON's own marks
  }
}

/** A tool call as it is stored for operators. */
export function shownTrace(trace: ToolTrace, redact: (text: string) => string): ToolTrace {
  const [input, output] = [shown(trace.input, redact), shown(trace.output, redact)];
  return { ...trace, input, output };
}
