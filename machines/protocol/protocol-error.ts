import type { JsonObject } from './a2a.js';
import { type ErrorDetails, quote, TroupeError } from './errors.js';

type GrpcStatus =
  | 'INVALID_ARGUMENT'
  | 'DEADLINE_EXCEEDED'
  | 'NOT_FOUND'
  | 'ALREADY_EXISTS'
  | 'PERMISSION_DENIED'
  | 'RESOURCE_EXHAUSTED'
  | 'FAILED_PRECONDITION'
  | 'UNIMPLEMENTED'
  | 'INTERNAL'
  | 'UNAVAILABLE'
  | 'UNAUTHENTICATED';

interface Codes {
  jsonRpc: number;
  http: number;
  grpc: GrpcStatus;
  /** The refusal is about the HTTP exchange, so JSON-RPC uses the HTTP status too, not 200. */
  atHttpLevel?: true;
}

/** Every refusal, by its `ErrorInfo` reason, with the code that each binding gives it. */
export const ERROR_CODES = {
  TASK_NOT_FOUND: { jsonRpc: -32001, http: 404, grpc: 'NOT_FOUND' },
  TASK_NOT_CANCELABLE: { jsonRpc: -32002, http: 400, grpc: 'FAILED_PRECONDITION' },
  PUSH_NOTIFICATION_NOT_SUPPORTED: { jsonRpc: -32003, http: 400, grpc: 'FAILED_PRECONDITION' },
  UNSUPPORTED_OPERATION: { jsonRpc: -32004, http: 400, grpc: 'FAILED_PRECONDITION' },
  CONTENT_TYPE_NOT_SUPPORTED: { jsonRpc: -32005, http: 400, grpc: 'INVALID_ARGUMENT' },
  EXTENSION_SUPPORT_REQUIRED: { jsonRpc: -32008, http: 400, grpc: 'FAILED_PRECONDITION' },
  VERSION_NOT_SUPPORTED: { jsonRpc: -32009, http: 400, grpc: 'FAILED_PRECONDITION' },
  /** The request's own `Content-Type`, where `CONTENT_TYPE_NOT_SUPPORTED` is about a part of a message. */
  UNSUPPORTED_MEDIA_TYPE: { jsonRpc: -32005, http: 415, grpc: 'INVALID_ARGUMENT' },
  PARSE_ERROR: { jsonRpc: -32700, http: 400, grpc: 'INVALID_ARGUMENT' },
  INVALID_REQUEST: { jsonRpc: -32600, http: 400, grpc: 'INVALID_ARGUMENT' },
  METHOD_NOT_FOUND: { jsonRpc: -32601, http: 404, grpc: 'UNIMPLEMENTED' },
  INVALID_PARAMS: { jsonRpc: -32602, http: 400, grpc: 'INVALID_ARGUMENT' },
  DUPLICATE_MESSAGE_ID: { jsonRpc: -32602, http: 409, grpc: 'ALREADY_EXISTS' },
  QUESTION_CHANGED: { jsonRpc: -32004, http: 409, grpc: 'FAILED_PRECONDITION' },
  INTERNAL: { jsonRpc: -32603, http: 500, grpc: 'INTERNAL' },
  UNAUTHENTICATED: { jsonRpc: -32000, http: 401, grpc: 'UNAUTHENTICATED', atHttpLevel: true },
  FOREIGN_ORIGIN: { jsonRpc: -32000, http: 403, grpc: 'PERMISSION_DENIED', atHttpLevel: true },
  ROLE_REQUIRED: { jsonRpc: -32000, http: 403, grpc: 'PERMISSION_DENIED', atHttpLevel: true },
  REQUEST_STALLED: { jsonRpc: -32600, http: 408, grpc: 'DEADLINE_EXCEEDED', atHttpLevel: true },
  REQUEST_TOO_LARGE: { jsonRpc: -32600, http: 413, grpc: 'RESOURCE_EXHAUSTED', atHttpLevel: true },
  LIMIT_REACHED: { jsonRpc: -32000, http: 429, grpc: 'RESOURCE_EXHAUSTED', atHttpLevel: true },
  BUDGET_SPENT: { jsonRpc: -32000, http: 429, grpc: 'RESOURCE_EXHAUSTED', atHttpLevel: true },
  /** The server is starting, stopping or cannot write, and did not take the request. */
  NOT_ACCEPTING_WORK: { jsonRpc: -32603, http: 503, grpc: 'UNAVAILABLE', atHttpLevel: true },
  /** The database went away with the request under way, so it may have been taken. */
  STORAGE_UNAVAILABLE: { jsonRpc: -32603, http: 503, grpc: 'UNAVAILABLE', atHttpLevel: true },
  /** A write failed after the task existed; the error carries the task's id. */
  STORAGE_FAILED: { jsonRpc: -32603, http: 500, grpc: 'INTERNAL' },
} satisfies Record<string, Codes>;

export type Reason = keyof typeof ERROR_CODES;

/** A refusal that is meant for the caller: its message is safe to send. */
export class ProtocolError extends TroupeError {
  readonly reason: Reason;
  /** The path of the request field at fault, such as `message.parts[0].raw`. */
  readonly field?: string;
  /** How long the refusal will hold, if that is known. */
  readonly retryAfterMs?: number;

  constructor(
    reason: Reason,
    message: string,
    details: ErrorDetails & { field?: string; retryAfterMs?: number } = {},
  ) {
    super(message, details);
    this.reason = reason;
    this.field = details.field;
    this.retryAfterMs = details.retryAfterMs;
  }

  get codes(): Codes {
    return ERROR_CODES[this.reason];
  }

  /** The `google.rpc` detail objects that every binding attaches. */
  get details(): JsonObject[] {
    const { taskId, field, message, reason } = this;
    const info = {
      '@type': 'type.googleapis.com/google.rpc.ErrorInfo',
      reason,
      domain: 'a2a-protocol.org',
      ...(taskId !== undefined && { metadata: { taskId } }),
    };
    if (field === undefined) return [info];
    const fieldViolations = [{ field, description: message }];
    return [info, { '@type': 'type.googleapis.com/google.rpc.BadRequest', fieldViolations }];
  }
}

export function invalidParams(field: string, problem: string): ProtocolError {
  return new ProtocolError('INVALID_PARAMS', `${field} ${problem}`, { field });
}

/** The one answer for a task that never existed, was dropped, or belongs to someone else. */
export function taskNotFound(taskId: string): ProtocolError {
  return new ProtocolError('TASK_NOT_FOUND', `task ${quote(taskId)} was not found`);
}
