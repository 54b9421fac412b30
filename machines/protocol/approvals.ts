/** A question that is not the caller's to answer, and what those whose it is see and send. */
import type { Part } from './a2a.js';
import { propertyOf } from './errors.js';
import { APPROVER_URI } from './extensions.js';

const isMark = ({ metadata }: Part): boolean => metadata?.[APPROVER_URI] !== undefined;

/**
 * The role is a part of the question, so it goes wherever the question does: into a step's record,
 * into a memo, and up through any subagents.
 */
export function addressedTo(role: string | undefined, question: Part[]): Part[] {
  if (role === undefined) return question;
  const text = `Only someone else who has the role ${role} can answer this.`;
  return [...withoutRole(question), { text, metadata: { [APPROVER_URI]: { role } } }];
}

export function withoutRole(question: Part[]): Part[] {
  return question.filter((part) => !isMark(part));
}

/** The role whose holders may answer. Nothing if the question is for the task's own principal. */
export function roleAskedBy(question: Part[] = []): string | undefined {
  const role = propertyOf(question.findLast(isMark)?.metadata?.[APPROVER_URI], 'role');
  return typeof role === 'string' ? role : undefined;
}

/** All that an approver sees of a task. */
export interface Approval {
  /** Names this one question of this one task. */
  id: string;
  taskId: string;
  /** Who asks. */
  principal: string;
  role: string;
  /** In ISO 8601. */
  askedAt: string;
  /** The text of `parts`. */
  text: string;
  parts: Part[];
}

export interface ListApprovalsRequest {
  pageSize?: number;
  pageToken?: string;
}

export interface ListApprovalsResponse {
  /** The longest waiting first. */
  approvals: Approval[];
  /** Empty on the last page. */
  nextPageToken: string;
}

export interface AnswerApprovalRequest {
  id: string;
  parts: Part[];
  /** With it, a request that is sent again is told what the first was. */
  messageId?: string;
}

/** It is on the task too, in the metadata of the answer and, for the latest, in the task's own. */
export type ApprovalAnswer = {
  id: string;
  role: string;
  /** The principal who answered. */
  by: string;
  /** In ISO 8601. */
  at: string;
  /** Left out if the answer is neither a yes nor a no. */
  approved?: boolean;
};
