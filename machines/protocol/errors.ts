import type { TaskState } from './a2a.js';

/** What is known about the work that an error concerns. */
export interface ErrorDetails {
  taskId?: string;
  contextId?: string;
  messageId?: string;
  state?: TaskState;
  cause?: unknown;
}

/** The base of every error that Troupe raises on purpose. Its `name` is its class. */
export class TroupeError extends Error {
  readonly taskId?: string;
  readonly contextId?: string;
  readonly messageId?: string;
  readonly state?: TaskState;

  constructor(message: string, { cause, ...known }: ErrorDetails = {}) {
    super(message, cause === undefined ? {} : { cause });
    this.name = new.target.name;
    this.taskId = known.taskId;
    this.contextId = known.contextId;
    this.messageId = known.messageId;
    this.state = known.state;
  }
}

/** An option, a credential, an agent or a state directory cannot be used as given. */
export class A2AConfigError extends TroupeError {}

/** What was thrown, or an error in its place if even `instanceof` would throw on it. */
export function readable(thrown: unknown): unknown {
  try {
    Object.prototype.isPrototypeOf.call(Error.prototype, thrown as object);
    return thrown;
  } catch {
    return new TypeError('a value was thrown that cannot be read, such as a revoked Proxy');
  }
}

/** The message of whatever was thrown, which need not be an `Error`. */
export function messageOf(thrown: unknown): string {
  const error = readable(thrown);
  // When each of a host's addresses refuses, Node leaves the message of the whole empty.
  const isGathered = error instanceof AggregateError && !propertyOf(error, 'message');
  const telling = isGathered ? propertyOf(propertyOf(error, 'errors'), '0') : error;
  const message = propertyOf(telling, 'message') ?? telling;
  if (typeof message === 'string') return message;
  return typeof message === 'number' ? String(message) : 'an error without a message';
}

/** Reads a property such as `code` from whatever was thrown. */
export function propertyOf(thrown: unknown, name: string): unknown {
  if (typeof thrown !== 'object' || thrown === null) return undefined;
  try {
    return Reflect.get(thrown, name);
  } catch {
    return undefined; // a getter's own error must not undo the handling of this one
  }
}

/** Someone else's text, quoted and cut to a length that suits an error message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
}
