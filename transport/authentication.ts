import type { Socket } from 'node:net';
import type { AgentCard } from '../machines/agent-card.js';
import { A2AConfigError, quote } from '../machines/errors.js';
import { ProtocolError } from '../machines/protocol-error.js';
import type { Secrets } from '../runtime/secrets.js';
import { isLoopback } from './loopback.js';
import type { Settings } from './settings.js';
import { type SharedSecretAuth, sharedSecretAuthenticator } from './shared-secret.js';

export type ServerAuth = SharedSecretAuth;

/** What a binding knows of a request before it reads the body. */
export interface Arrival {
  /** The empty string if there is no such header. */
  header: (name: string) => string;
  socket: Pick<Socket, 'remoteAddress'>;
}

export interface Authenticator {
  severalPrincipals: boolean;
  /** What the Agent Card says of it. */
  security: Pick<AgentCard, 'securitySchemes' | 'securityRequirements'>;
  /** The `WWW-Authenticate` header of a 401. */
  challenge?: string;
  /** Returns the principal, or throws a `ProtocolError`. */
  authenticate(arrival: Arrival): string | Promise<string>;
}

function hostOf(url: string): URL | undefined {
  return URL.canParse(url) ? new URL(url) : undefined;
}

/**
 * With no credential, the only guard is that the caller is a program on this machine. A web page
 * is not one, though its browser connects from here: it gives itself away by `Origin`, or by
 * `Host` if it has pointed its own name at loopback.
 */
function localAuthenticator(publicUrl: string | undefined): Authenticator {
  const publicHost = publicUrl && new URL(publicUrl).host;
  const refuse = (what: string): never => {
    const message = `this server has no credential, so it refuses ${what}`;
    throw new ProtocolError('FOREIGN_ORIGIN', message);
  };
  return {
    severalPrincipals: false,
    security: {},
    authenticate({ header, socket }) {
      const [host, origin] = [header('host'), header('origin')];
      const target = hostOf(`http://${host}`);
      if (!isLoopback(socket.remoteAddress ?? '')) refuse('other machines');
      if (!target || !(isLoopback(target.hostname) || target.host === publicHost)) {
        refuse(`the Host ${quote(host)}`);
      }
      if (origin && hostOf(origin)?.host !== target?.host) refuse(`the Origin ${quote(origin)}`);
      return 'anonymous';
    },
  };
}

/** Reads the secrets that the settings name, and tells `secrets` of each. */
export async function authenticatorOf(
  { auth, allowUnauthenticated, publicUrl }: Settings,
  secrets: Secrets,
): Promise<Authenticator> {
  if (auth && allowUnauthenticated) {
    throw new A2AConfigError('give either auth or allowUnauthenticated, not both');
  }
  if (auth) return sharedSecretAuthenticator(auth, secrets);
  if (allowUnauthenticated) return localAuthenticator(publicUrl);
  throw new A2AConfigError(
    "no credential: give auth, such as { scheme: 'bearer', tokenEnv: 'MY_TOKEN' }, " +
      'or allowUnauthenticated on loopback',
  );
}
