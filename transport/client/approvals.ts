/** What an approver sends, and the checks of what comes back. */
import { randomUUID } from 'node:crypto';
import type { Part } from '../../machines/protocol/a2a.js';
import type {
  AnswerApprovalRequest,
  ApprovalAnswer,
  ListApprovalsResponse,
} from '../../machines/protocol/approvals.js';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import type { Content } from '../../runtime/agent.js';
import { boolean, parseAnswerApproval, parts, string } from '../../runtime/operations/requests.js';
import { partsOf } from '../../runtime/turn/agent-values.js';
import { readerOf } from './own-data.js';

/** Every part says the same, as a yes or a no must. */
export function verdictParts(approved: boolean, reason: string | undefined): Part[] {
  const word = { text: approved ? 'yes' : 'no' };
  return reason ? [word, { data: { approved, reason } }] : [word];
}

/** It has an id of its own, so it is safe to send again. */
export function answerTo(id: string, content: Content): AnswerApprovalRequest {
  try {
    // In a URL, anything else could name another resource.
    if (!/^[\w-]+\.[\w-]+$/.test(id)) {
      throw new Error(
        `${JSON.stringify(id)} is not the id of a question; take it from the list of approvals`,
      );
    }
    return parseAnswerApproval({ id, parts: partsOf(content), messageId: randomUUID() });
  } catch (error) {
    throw new A2AConfigError(`the answer cannot be sent: ${messageOf(error)}`);
  }
}

const readPage = readerOf<Partial<ListApprovalsResponse>>({
  type: 'object',
  properties: {
    nextPageToken: string,
    approvals: {
      type: 'array',
      items: {
        type: 'object',
        required: ['id', 'taskId', 'principal', 'role', 'askedAt'],
        properties: {
          id: string,
          taskId: string,
          principal: string,
          role: string,
          askedAt: string,
          text: string,
          parts: { ...parts, minItems: 0 },
        },
      },
    },
  },
});

/** The parser leaves out what is empty. */
export function approvalsIn(answer: unknown): ListApprovalsResponse {
  const { approvals = [], nextPageToken = '' } = readPage(answer);
  return {
    approvals: approvals.map((one) => ({ ...one, text: one.text ?? '', parts: one.parts ?? [] })),
    nextPageToken,
  };
}

export const approvalAnswerIn = readerOf<ApprovalAnswer>({
  type: 'object',
  required: ['id', 'role', 'by', 'at'],
  properties: { id: string, role: string, by: string, at: string, approved: boolean },
});
