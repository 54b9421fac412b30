/** How the server and the page both quote what a caller or an agent wrote. */
import { type Part, textOf } from '../../machines/protocol/a2a.js';

export function cutTo(chars: number, text: string): string {
  return text.length > chars ? `${text.slice(0, chars)}…` : text;
}

/** A question that has no text is quoted as its JSON. */
export function wordsOf(question: Part[]): string {
  return textOf(question) || JSON.stringify(question);
}
