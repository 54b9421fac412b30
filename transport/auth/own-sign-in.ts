/** `auth` as a function, for a company that has a sign-in of its own. */
import type { X509Certificate } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { copyJsonObject, isObject, jsonBytes } from '../../runtime/json.js';
import type { Identity } from '../../runtime/operations/caller.js';
import { checkKeys } from '../../runtime/option-kinds.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import type { Logger } from '../../runtime/services/services.js';
import type { Arrival, Authenticator } from './authenticator.js';
import { type Grants, grantsOf } from './grants.js';

/** A request, before its body is read. */
export interface AuthRequest {
  /** By their names in lower case. On gRPC, the call's metadata. */
  headers: IncomingHttpHeaders;
  remoteAddress?: string;
  /** The client's, if an authority in `tlsClientCa` issued it. */
  certificate?: X509Certificate;
  /** Node's own request, with whatever your middleware has put on it. gRPC has none. */
  raw?: IncomingMessage;
}

export interface SignedIn extends Grants {
  /** A name that never changes. `turn.principal` has `user:` before it. */
  principal: string;
  /** JSON for `turn.caller.claims`. It is stored with the task, so it must hold no token. */
  claims?: object;
}

type Verdict = SignedIn | undefined | null | false;

/** To return no caller refuses the request, with 401. To throw means that it cannot tell: 503. */
export type AuthFunction = (request: AuthRequest) => Verdict | Promise<Verdict>;

const TIMEOUT_MS = 10_000;
/** About what a JWT can hold within Node's limit on headers. */
const MAX_CLAIMS_BYTES = 16 * 1024;

/** Its errors quote nothing that was returned, which could be a token. */
export function identityIn(returned: unknown): Identity {
  if (!isObject(returned)) {
    throw new TypeError(`it must return { principal } or nothing, not a ${typeof returned}`);
  }
  checkKeys('key', returned, ['principal', 'roles', 'claims', 'tokensPerDay']);
  const { principal } = returned;
  if (typeof principal !== 'string' || !/^\P{Cc}{1,1024}$/u.test(principal)) {
    throw new TypeError('the principal must be one line of up to 1024 characters');
  }
  const claims = copyJsonObject(returned.claims ?? {}, 'claims');
  if (jsonBytes(claims) > MAX_CLAIMS_BYTES) {
    throw new RangeError(`the claims must be at most ${MAX_CLAIMS_BYTES} bytes as JSON`);
  }
  return { principal: `user:${principal}`, claims, ...grantsOf(returned) };
}

async function verdictOn(arrival: Arrival, signIn: AuthFunction): Promise<Verdict> {
  const { headers, socket, certificate, raw } = arrival;
  const { remoteAddress } = socket;
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`it took over ${TIMEOUT_MS} ms`)), TIMEOUT_MS);
  });
  try {
    const request = { headers: headers(), remoteAddress, certificate: certificate?.(), raw };
    return await Promise.race([signIn(request), late]);
  } finally {
    clearTimeout(timer);
  }
}

/** Which header holds the credential is not known here, so the log gets none that could. */
function credentialsIn({ headers }: Arrival): string[] {
  return Object.entries(headers())
    .filter(([name]) => /auth|cookie|key|token|secret|session|jwt/.test(name))
    .flatMap(([, value]) => String(value).match(/[^\s;,=]{8,}/g) ?? []);
}

export function functionAuthenticator(
  signIn: AuthFunction,
  secrets: Secrets,
  log: Logger,
): Authenticator {
  return {
    severalPrincipals: true,
    givesRoles: true,
    security: {},
    challenge: 'Bearer realm="a2a"',
    async authenticate(arrival) {
      try {
        const verdict = await verdictOn(arrival, signIn);
        if (verdict) return identityIn(verdict);
      } catch (error) {
        const stack = secrets.stackOf(error, ...credentialsIn(arrival));
        log.error({ stack }, 'the auth function failed');
        const message = 'the server cannot tell who is calling; try again later';
        throw new ProtocolError('NOT_ACCEPTING_WORK', message);
      }
      throw new ProtocolError('UNAUTHENTICATED', 'a valid credential is required');
    },
  };
}
