/** What each failure says of its request: may it have arrived, and is it worth another try? */
import { type Outlook, Setback } from '../../machines/client.js';
import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { ERROR_CODES } from '../../machines/protocol/protocol-error.js';
import { isObject } from '../../runtime/json.js';
import { A2AAuthError, A2ATransportError } from './errors.js';

const REFUSED: Outlook = { mayHaveArrived: false, retry: 'never' };
const BUSY: Outlook = { mayHaveArrived: false, retry: 'patiently' };
const LOST: Outlook = { mayHaveArrived: true, retry: 'patiently' };
const FAULTY: Outlook = { mayHaveArrived: true, retry: 'briefly' };
const UNUSABLE: Outlook = { mayHaveArrived: true, retry: 'never' };

const LONGEST_QUOTE = 500;

export function unusable(problem: string, reason = 'INVALID_RESPONSE'): Setback {
  return new Setback(new A2ATransportError(problem, { reason }), UNUSABLE);
}

const RAISE_IT = 'raise maxResponseBytes (--max-response-bytes)';

export function tooLarge(what: string, maxBytes: number, advice = RAISE_IT): Setback {
  const problem = `${what} is larger than the limit of ${maxBytes} bytes; ${advice}`;
  return unusable(problem, 'RESPONSE_TOO_LARGE');
}

/** The same failure, from an address that is known to be right: a gateway has lost its route. */
export function asOutage({ error, outlook }: Setback, { isUnsupported = false } = {}): Setback {
  return new Setback(error, { ...outlook, ...BUSY, isUnsupported });
}

/** The same failure, from an agent that was already at work: whatever it says, it is no refusal. */
export function afterWorkBegan({ error, outlook }: Setback): Setback {
  return new Setback(error, { ...outlook, mayHaveArrived: true, isUnsupported: false });
}

export function endedEarly(): Setback {
  const problem = 'the agent closed the stream before it sent an event of its own';
  return new Setback(new A2ATransportError(problem, { reason: 'CONNECTION_LOST' }), LOST);
}

/** A failure below HTTP. `wasSent` is false as long as no byte of a body has left. */
export function networkSetback(origin: string, cause: unknown, wasSent: boolean): Setback {
  const code = String(propertyOf(cause, 'code'));
  const detail = messageOf(propertyOf(cause, 'reason') ?? cause);
  if (/ALERT_(CERTIFICATE_|UNKNOWN_CA|BAD_CERTIFICATE)/.test(code)) {
    const problem = `${origin} needs a client certificate that it trusts: ${detail}`;
    return new Setback(new A2AAuthError(problem, { cause }), REFUSED);
  }
  const advice = /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code)
    ? '; for a private authority, name its certificate in caFile (--ca-file)'
    : '';
  const error = wasSent
    ? new A2ATransportError(`the connection to ${origin} failed: ${detail}`, {
        reason: 'CONNECTION_LOST',
        cause,
      })
    : new A2ATransportError(`${origin} cannot be reached: ${detail}${advice}`, {
        reason: 'UNREACHABLE',
        cause,
      });
  return new Setback(error, wasSent ? LOST : BUSY);
}

/** The JSON-RPC codes that say the request was turned down, and so that nothing ran. */
const REFUSALS = new Map([
  ...Object.entries(ERROR_CODES)
    .filter(([, { jsonRpc }]) => jsonRpc !== -32000 && jsonRpc !== -32603)
    .map(([reason, { jsonRpc }]) => [jsonRpc, reason] as const)
    .toReversed(),
  [-32007, 'EXTENDED_AGENT_CARD_NOT_CONFIGURED'],
]);

const BY_STATUS = new Map([
  [404, 'NOT_FOUND'],
  [408, 'REQUEST_STALLED'],
  [413, 'REQUEST_TOO_LARGE'],
  [429, 'LIMIT_REACHED'],
]);

const NO_SUCH_TASK =
  /\b(unknown|no such) task\b|\btask\s(with id\s)?(\S+\s)?((was\s)?not found|does not exist)/i;

function outlookOf(status: number, code: number | undefined, reason: string): Outlook {
  // It holds until midnight, which nobody who sends a message means to wait for.
  if (reason === 'BUDGET_SPENT') return REFUSED;
  if (status === 408 || status === 429 || reason === 'NOT_ACCEPTING_WORK') return BUSY;
  if (reason === 'STORAGE_FAILED' || reason === 'INVALID_AGENT_RESPONSE') return UNUSABLE;
  if (REFUSALS.has(code ?? 0) || [...REFUSALS.values()].includes(reason)) return REFUSED;
  if (status === 501) return REFUSED;
  if (status > 500) return LOST;
  if (status === 500 || code === -32603) return FAULTY;
  // "See Other" is the one redirect that follows the work.
  return status >= 300 && status !== 303 ? REFUSED : UNUSABLE;
}

/**
 * A refusal of the operation itself, rather than of what it was asked to do. A status that is only
 * quoted in a body is not one: the route was there, and the agent may be passing on what it was told.
 */
function isUnsupported({ status }: ErrorAnswer, reason: string): boolean {
  if (reason === 'UNSUPPORTED_OPERATION' || reason === 'METHOD_NOT_FOUND') return true;
  return status === 404 ? reason === 'NOT_FOUND' : [405, 406, 501].includes(status);
}

function redirectProblem({ url, status }: ErrorAnswer, location: string): string {
  const target = URL.canParse(location, url.href) ? new URL(location, url) : undefined;
  const start = `${url.origin + url.pathname} redirects to ${location}`;
  if (target?.origin !== url.origin) {
    return `${start}, and no redirect is followed to another origin; if you trust that one, use it as the endpoint`;
  }
  const why =
    status === 307 || status === 308
      ? 'it is one too many'
      : `HTTP ${status} may change the request`;
  return `${start}, which is not followed: ${why}; give the final address as interfaceUrl (--interface-url)`;
}

function retryAfterOf(header: string | undefined): number | undefined {
  if (!header) return undefined;
  const ms = /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(ms, 0);
}

/** A 404 that has neither a JSON-RPC code nor an `ErrorInfo`, and does not speak of a task. */
export function isBareNotFound({ error }: Setback, body: unknown): boolean {
  const { reason, code } = error as Partial<A2ATransportError>;
  const details = propertyOf(propertyOf(body, 'error') ?? body, 'details');
  return reason === 'NOT_FOUND' && code === undefined && ![details].flat().some(isObject);
}

export interface ErrorAnswer {
  url: URL;
  status: number;
  header(name: string): string | undefined;
  /** Takes the credential out of what the peer wrote. */
  redact(text: string): string;
}

/** Reads an error of any binding and version. `body` is JSON, or the text that was not. */
export function peerSetback(answer: ErrorAnswer, body: unknown): Setback {
  const stated = propertyOf(body, 'error') ?? body;
  const number = Number(propertyOf(stated, 'code'));
  const code = number < 0 ? number : undefined;
  // Inside a stream, HTTP+JSON carries the status in the error itself.
  const status = answer.status < 300 && number >= 400 && number < 600 ? number : answer.status;
  const details = [propertyOf(stated, 'details'), propertyOf(stated, 'data')].flat();
  const info = details.filter(isObject).find((detail) => typeof detail.reason === 'string');
  const named = /^[A-Z_]{1,64}$/.exec(String(info?.reason))?.[0];
  const words = [stated, propertyOf(stated, 'message'), propertyOf(stated, 'detail')].find(
    (text): text is string => typeof text === 'string' && !/^\s*(<|$)/.test(text),
  );
  // Over HTTP+JSON, some servers say this in words alone.
  const lacksTask = status === 404 && NO_SUCH_TASK.test(words ?? '');
  const reason =
    named ??
    REFUSALS.get(code ?? 0) ??
    (lacksTask ? 'TASK_NOT_FOUND' : undefined) ??
    BY_STATUS.get(status) ??
    (code === -32006 ? 'INVALID_AGENT_RESPONSE' : undefined) ??
    (status >= 500 || code === -32603 ? 'INTERNAL' : 'UNKNOWN');

  const said = (text = ''): string => answer.redact(text).trim().slice(0, LONGEST_QUOTE);
  const label = code !== undefined && status < 300 ? `error ${code}` : `HTTP ${status}`;
  const where = answer.url.origin + answer.url.pathname;
  const problem = `${where} answered ${label}${words ? `: ${said(words)}` : ''}`;

  if (status === 401 || status === 403) {
    const challenge = said(answer.header('www-authenticate'));
    const error = new A2AAuthError(problem + (challenge && ` (it asks for ${challenge})`));
    return new Setback(error, REFUSED);
  }
  const outlook = outlookOf(status, code, reason);
  if (status >= 300 && status < 400) {
    const message = redirectProblem(answer, said(answer.header('location')?.split('?')[0]));
    return new Setback(new A2ATransportError(message, { reason: 'REDIRECT', status }), outlook);
  }
  const retryAfterMs = retryAfterOf(answer.header('retry-after'));
  const id = propertyOf(info?.metadata, 'taskId');
  const taskId = typeof id === 'string' ? id : undefined;
  const error = new A2ATransportError(problem, { reason, status, code, retryAfterMs, taskId });
  // An error that names its task leaves no doubt about what became of the message.
  const mayHaveArrived = outlook.mayHaveArrived && taskId === undefined;
  const isAboutNoTask = outlook === REFUSED && taskId === undefined;
  return new Setback(error, {
    ...outlook,
    mayHaveArrived,
    retryAfterMs,
    isUnsupported: isAboutNoTask && isUnsupported(answer, reason),
  });
}
