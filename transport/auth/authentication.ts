import type { AgentCard } from '../../machines/protocol/agent-card.js';
import { A2AConfigError, quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import type { Logger } from '../../runtime/services/services.js';
import type { Arrival } from '../bindings/arrival.js';
import { certificateAuthenticator } from './client-certificate.js';
import { isAllowedOrigin } from '../http/cors.js';
import { isLoopback } from '../http/loopback.js';
import type { Settings } from '../server/settings.js';
import { type SharedSecretAuth, sharedSecretAuthenticator } from './shared-secret.js';

/** Bearer tokens that an identity provider signs. */
export interface JwtAuth {
  scheme: 'jwt';
  /** The tokens' `iss`, exactly. */
  issuer: string;
  /** What a token's `aud` must name. */
  audience: string;
  /** Where the issuer's keys are. Without it, OpenID Connect discovery finds them. */
  jwksUrl?: string;
}

export type ServerAuth = SharedSecretAuth | JwtAuth;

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
function localAuthenticator(settings: Settings): Authenticator {
  const { publicUrl = '', grpcPublicAddress = '', corsOrigin } = settings;
  if (corsOrigin?.includes('*')) {
    throw new A2AConfigError(
      'with --allow-unauthenticated, --cors-origin * would let every web page use the agent; name the origins',
    );
  }
  const ownNames = [publicUrl, `http://${grpcPublicAddress}`].map((url) => hostOf(url)?.hostname);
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
      if (!target || !(isLoopback(target.hostname) || ownNames.includes(target.hostname))) {
        refuse(`the Host ${quote(host)}`);
      }
      if (origin && hostOf(origin)?.host !== target?.host && !isAllowedOrigin(settings, origin))
        refuse(`the Origin ${quote(origin)}`);
      return 'anonymous';
    },
  };
}

async function credentialAuthenticator(
  auth: ServerAuth,
  secrets: Secrets,
  log: Logger,
): Promise<Authenticator> {
  if (auth.scheme !== 'jwt') return sharedSecretAuthenticator(auth, secrets);
  const { jwtAuthenticator } = await import('./jwt-auth.js');
  return jwtAuthenticator(auth, log);
}

/** Reads the secrets that the settings name, and tells `secrets` of each. */
export async function authenticatorOf(
  settings: Settings,
  secrets: Secrets,
  log: Logger,
): Promise<Authenticator> {
  const { auth, allowUnauthenticated, tlsClientCa } = settings;
  if (allowUnauthenticated && (auth || tlsClientCa)) {
    const other = auth ? 'auth' : 'tlsClientCa';
    throw new A2AConfigError(`give either ${other} or allowUnauthenticated, not both`);
  }
  if (allowUnauthenticated) return localAuthenticator(settings);
  const credential = auth && (await credentialAuthenticator(auth, secrets, log));
  if (tlsClientCa) return certificateAuthenticator(credential);
  if (credential) return credential;
  throw new A2AConfigError(
    "no credential: give auth, such as { scheme: 'bearer', tokenEnv: 'MY_TOKEN' }, " +
      'or allowUnauthenticated on loopback',
  );
}
