/** Keeps the answer to a child's request for authorisation from every model, and from the store. */
import { messageOf } from '../../../machines/protocol/errors.js';
import type { Turn } from '../../agent.js';
import type { Secrets } from '../../services/secrets.js';
import type { Pause } from './subagent.js';

/** Anything shorter is a word such as "ok", and removing it would only garble other words. */
const SHORTEST_CREDENTIAL = 4;
const MAX_LINES = 100;

/** What may be a credential in a turn that answers this pause: its text, or any line of it. */
export function credentialsIn({ text }: Turn, answered: Pause | undefined): string[] {
  if (answered?.kind !== 'authorization') return [];
  return [text, ...text.split('\n', MAX_LINES)]
    .map((piece) => piece.trim())
    .filter((piece) => piece.length >= SHORTEST_CREDENTIAL);
}

/** A remote child's long error is cut short, which may leave the start of a credential at its end. */
function withoutStartOf(credential: string, text: string): string {
  const opening = credential.slice(0, SHORTEST_CREDENTIAL);
  for (let at = text.indexOf(opening); at !== -1; at = text.indexOf(opening, at + 1)) {
    if (credential.startsWith(text.slice(at))) return `${text.slice(0, at)}[redacted]`;
  }
  return text;
}

/** An error as a parent may tell it to its model, which puts it in its memo and its history. */
export function safeMessageOf(error: unknown, secrets: Secrets, credentials: string[]): string {
  const redacted = secrets.redact(messageOf(error), ...credentials);
  return credentials.reduce((text, credential) => withoutStartOf(credential, text), redacted);
}
