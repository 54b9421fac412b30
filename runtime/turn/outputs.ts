import { artifactIdOf, type OutputEvent, type TextEvent } from '../../machines/task-log.js';
import type { Carry } from '../../storage/records.js';
import type { ArtifactInput } from '../agent.js';
import { jsonBytes } from '../json.js';

/** Clients refuse a stream event over 4 MiB. This leaves room for the envelope around it. */
export const MAX_EVENT_BYTES = 4 * 1024 * 1024 - 32 * 1024;

/** JSON spends at most six bytes on a character. */
const ALWAYS_FITS = Math.floor(MAX_EVENT_BYTES / 6);

function fitsOneEvent(text: string): boolean {
  return text.length <= ALWAYS_FITS || jsonBytes(text) <= MAX_EVENT_BYTES;
}

function piecesOf(text: string): string[] {
  if (fitsOneEvent(text)) return [text];
  const splitsAPair = (text.codePointAt(ALWAYS_FITS - 1) ?? 0) > 0xffff;
  const cut = splitsAPair ? ALWAYS_FITS - 1 : ALWAYS_FITS;
  return [text.slice(0, cut), ...piecesOf(text.slice(cut))];
}

/** Turns what one turn produces into events, and holds the task to `--max-response-bytes`. */
export class Outputs {
  readonly #resultId: string;
  readonly #maxBytes: number;
  readonly #closingCopy: boolean;
  readonly #newId: () => string;
  readonly #sizes: Map<string, number>;
  readonly #idsByName = new Map<string | undefined, string>();
  #totalBytes = 0;
  #written = '';

  constructor(
    turn: number,
    carry: Carry | undefined,
    limits: { maxResponseBytes: number; closingCopy: boolean },
    newId: () => string,
  ) {
    this.#resultId = `result-${turn}`;
    this.#maxBytes = limits.maxResponseBytes;
    this.#closingCopy = limits.closingCopy;
    this.#newId = newId;
    this.#sizes = new Map(carry?.artifactBytes);
    for (const bytes of this.#sizes.values()) this.#totalBytes += bytes;
  }

  get artifactBytes(): Carry['artifactBytes'] {
    return [...this.#sizes];
  }

  write(text: string): OutputEvent[] {
    if (text === '') return [];
    const events = this.#text(text, this.#written !== '');
    this.#written += text;
    return events;
  }

  artifact({ append: wantsAppend, lastChunk, ...fields }: ArtifactInput): OutputEvent[] {
    const sameName = wantsAppend ? this.#idsByName.get(fields.name) : undefined;
    const artifactId = fields.artifactId ?? sameName ?? this.#newId();
    const append = wantsAppend === true && this.#sizes.has(artifactId);
    this.#idsByName.set(fields.name, artifactId);
    this.#count(artifactId, jsonBytes(fields.parts), append);
    return [{ artifact: { artifactId, ...fields }, append, lastChunk }];
  }

  /**
   * Ends the result text with one update that holds all of it, for clients that do not join
   * chunks. With `--no-closing-copy`, or if that is too long for one event, what was streamed stands.
   */
  finish(returned?: string): OutputEvent[] {
    if (returned === undefined && this.#written === '') return [];
    const text = returned ?? this.#written;
    const carriesOn = this.#written !== '' && text.startsWith(this.#written);
    const events =
      carriesOn && !(this.#closingCopy && fitsOneEvent(text))
        ? this.#text(text.slice(this.#written.length), true)
        : this.#text(text, false);
    return events.map((event, index) => ({ ...event, lastChunk: index === events.length - 1 }));
  }

  /** Goes on from these events, which are all that stand of the task's output. */
  restore(events: OutputEvent[], isOfThisTurn: (event: OutputEvent) => boolean): void {
    this.#sizes.clear();
    this.#idsByName.clear();
    [this.#totalBytes, this.#written] = [0, ''];
    for (const event of events) {
      const isText = 'text' in event;
      const bytes = isText ? Buffer.byteLength(event.text) : jsonBytes(event.artifact.parts);
      this.#count(artifactIdOf(event), bytes, event.append ?? false);
      if (!isOfThisTurn(event)) continue;
      if (isText) this.#written += event.text;
      else this.#idsByName.set(event.artifact.name, event.artifact.artifactId);
    }
  }

  /** The events that replace the artifact of `sample` with what is `left` of it. Call `restore` first. */
  restate(sample: OutputEvent, left: OutputEvent[]): OutputEvent[] {
    if ('text' in sample) {
      const { artifactId } = sample;
      return left.length > 0
        ? this.#text(this.#written, false)
        : [{ artifactId, text: '', isGone: true }];
    }
    if (left.length > 0)
      return left.map((event, index) => ({ ...event, append: index > 0 && event.append }));
    return [{ artifact: { ...sample.artifact, parts: [{ text: '' }] }, isGone: true }];
  }

  #text(text: string, append: boolean): TextEvent[] {
    const artifactId = this.#resultId;
    this.#count(artifactId, Buffer.byteLength(text), append);
    return piecesOf(text).map((piece, i) => ({ artifactId, text: piece, append: append || i > 0 }));
  }

  #count(artifactId: string, bytes: number, append: boolean): void {
    const before = this.#sizes.get(artifactId) ?? 0;
    const after = append ? before + bytes : bytes;
    this.#totalBytes += after - before;
    this.#sizes.set(artifactId, after);
    if (this.#totalBytes > this.#maxBytes) {
      throw new RangeError(`the task's artifacts exceed --max-response-bytes (${this.#maxBytes})`);
    }
  }
}
