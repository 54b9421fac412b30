/**
 * Ids that someone else chose, made safe to be keys: short, and in plain ASCII. They are part of the
 * stored format, and the same in every store.
 */
import { hash } from 'node:crypto';
import type { Commit, SessionId } from './records.js';
import type { DailyUsage } from './usage.js';

const PLAIN_ID = /^[\w:@.-]{1,64}$/;

/** Plain ids stay as they are, in order. */
export function segment(id: string): string {
  return PLAIN_ID.test(id) ? id : `#${hash('sha256', JSON.stringify(id), 'base64url')}`;
}

export function sessionName({ principal, contextId }: SessionId): string {
  return `${segment(principal)}+${segment(contextId)}`;
}

export function receiptName(principal: string, messageId: string): string {
  return `${segment(principal)}+${segment(messageId)}`;
}

export function usageName({ principal, day, model }: DailyUsage): string {
  return `${segment(principal)}/${day}/${segment(model)}`;
}

export function callbackName(token: string): string {
  return hash('sha256', token, 'base64url');
}

export function receiptsIn({ task, receipt, claim }: Commit): [name: string, digest: string][] {
  return [receipt, claim].flatMap((one) =>
    one ? [[receiptName(task.principal, one.messageId), one.digest]] : [],
  );
}
