import { appendParts, type Message, type Part } from './protocol/a2a.js';

/** An artifact's text parts are chunks of one text, so nothing goes between them. */
export function chunkText(parts: readonly Part[]): string {
  return parts.map((part) => part.text ?? '').join('');
}

const onlyText = (parts: readonly Part[]): string | undefined =>
  parts.every((part) => part.text !== undefined) ? chunkText(parts) : undefined;

/**
 * A reply that comes as several messages. The specification allows only one, so nothing says how
 * they relate. Mostly each is the next piece; but some peers repeat all that they have said, in
 * every message or in the last.
 */
export class Reply {
  /** Every message's parts, run together. */
  readonly #joined: Message;
  #last: Message;
  #count = 0;
  #eachRepeats = true;
  #hasGrown = false;
  #lastIsCopy = false;

  constructor(first: Message) {
    this.#joined = { ...first, parts: [] };
    this.#last = this.#joined;
  }

  get message(): Message {
    // Two that are the same are not enough to tell: "ha" and "ha" are "haha".
    const lastIsAll = (this.#eachRepeats && this.#hasGrown) || this.#lastIsCopy;
    return lastIsAll ? { ...this.#joined, parts: this.#last.parts } : this.#joined;
  }

  endsWith({ parts }: Message): boolean {
    return chunkText(parts) === chunkText(this.#last.parts);
  }

  add(message: Message): void {
    const joined = this.#joined;
    joined.taskId ??= message.taskId;
    joined.contextId ??= message.contextId;
    // An empty message only marks the start or the end.
    const isEmpty = onlyText(message.parts) === '';
    if (isEmpty && joined.parts.length > 0) return;
    const text = chunkText(message.parts);
    const previous = onlyText(this.#last.parts);
    this.#eachRepeats &&= previous !== undefined && text.startsWith(previous);
    this.#hasGrown ||= Boolean(previous) && text !== previous;
    this.#lastIsCopy = this.#count > 1 && text === onlyText(joined.parts);
    appendParts(joined.parts, message.parts, { joinText: true });
    this.#last = message;
    if (!isEmpty) this.#count++;
  }
}
