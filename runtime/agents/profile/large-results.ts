/** Keeps large tool results out of the model's context, and so out of the history. */
import type { Turn } from '../../agent.js';
import { jsonBytes } from '../../json.js';
import { SessionArtifactError } from '../../turn/session-artifacts/contract.js';
import type { ToolOutput } from './transcript.js';

const MAX_RESULT_BYTES = 100_000;
/** Of one result, as base64. With its text, that fits a step's record and every provider. */
const MAX_IMAGE_CHARS = 4_000_000;
const PREVIEW_CHARS = 1000;
const NAMED_WHEN_FULL = 5;

const asText = (value: unknown): string =>
  typeof value === 'string' ? value : JSON.stringify(value);

/** Stores a result, and gives what the model gets in its place. */
export async function storedOutput(turn: Turn, value: unknown, name?: string): Promise<ToolOutput> {
  const { store, list } = turn.sessionArtifacts;
  try {
    const { id, mediaType, bytes, expiresAt } = await store(value, { name });
    const preview =
      value instanceof Uint8Array
        ? undefined
        : asText(value).slice(0, PREVIEW_CHARS).toWellFormed();
    const note = 'The result is stored. Use read_artifact or query_artifact with this id.';
    return {
      type: 'json',
      value: { artifact: { id, mediaType, bytes, expiresAt }, note, preview },
    };
  } catch (error) {
    if (!(error instanceof SessionArtifactError)) throw error;
    // Without a history the model knows of no artifact that an earlier task stored.
    const oldest = (await list()).slice(0, NAMED_WHEN_FULL).map(({ id }) => id);
    const held = oldest.length > 0 ? `. The oldest are: ${oldest.join(', ')}` : '';
    const value = `The tool ran, but its result could not be kept: ${error.message}${held}`;
    return { type: 'error-text', value };
  }
}

type Pieces = Extract<ToolOutput, { type: 'content' }>['value'];

/** An image costs a model few tokens for its bytes, so it does not count as text does. */
async function boundedBesideImages(turn: Turn, name: string, pieces: Pieces): Promise<ToolOutput> {
  const images = pieces.filter(({ type }) => type === 'image-data');
  const rest = pieces.filter(({ type }) => type !== 'image-data');
  if (jsonBytes(images) > MAX_IMAGE_CHARS) return storedOutput(turn, pieces, name);
  if (jsonBytes(rest) <= MAX_RESULT_BYTES) return { type: 'content', value: pieces };
  const stored = await storedOutput(turn, rest, name);
  if (images.length === 0 || !('value' in stored)) return stored;
  return { type: 'content', value: [{ type: 'text', text: asText(stored.value) }, ...images] };
}

export async function bounded(turn: Turn, name: string, output: ToolOutput): Promise<ToolOutput> {
  if (output.type === 'content') return boundedBesideImages(turn, name, output.value);
  if (!('value' in output) || Buffer.byteLength(asText(output.value)) <= MAX_RESULT_BYTES) {
    return output;
  }
  const stored = await storedOutput(turn, output.value, name);
  const failed = output.type.startsWith('error') && stored.type === 'json';
  return failed ? { type: 'error-json', value: stored.value } : stored;
}
