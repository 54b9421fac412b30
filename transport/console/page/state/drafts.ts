/** What the operator has typed and not sent, by task. A draft outlasts a reload of its tab. */
import { signal } from '@preact/signals';
import { chosenAgent } from './api.js';

export interface Question {
  /** That of the agent's message. */
  messageId: string;
  words: string;
}

export interface Draft {
  text: string;
  /** It lasts until the draft is edited, so sending again after a lost answer runs nothing twice. */
  messageId: string;
  /** The first that was on screen while the operator typed. The draft answers no other. */
  question?: Question;
}

const KEY = chosenAgent === null ? 'drafts' : `drafts of ${chosenAgent}`;

const drafts = signal(
  JSON.parse(sessionStorage.getItem(KEY) ?? '{}') as Record<string, Draft | undefined>,
);

/** The draft of a new task has the empty id. */
export const draftFor = (taskId: string): Draft | undefined => drafts.value[`task ${taskId}`];

export function setDraft(taskId: string, text: string, question: Question | undefined): void {
  const draft = { text, messageId: `console-${crypto.randomUUID()}`, question };
  drafts.value = { ...drafts.value, [`task ${taskId}`]: text ? draft : undefined };
  try {
    sessionStorage.setItem(KEY, JSON.stringify(drafts.value));
  } catch {
    // Past the browser's quota. An older draft must not come back in the place of this one.
    sessionStorage.removeItem(KEY);
  }
}
