import { A2AConfigError, quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { identityOf } from '../../runtime/operations/caller.js';
import { demandRole } from '../../runtime/operations/roles.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import type { Logger } from '../../runtime/services/services.js';
import type { Authenticator } from './authenticator.js';
import { certificateAuthenticator } from './client-certificate.js';
import { isAllowedOrigin } from '../http/cors.js';
import { isLoopback } from '../http/loopback.js';
import type { ServerAuth, Settings } from '../server/settings.js';
import { type AuthFunction, functionAuthenticator } from './own-sign-in.js';
import { sharedSecretAuthenticator } from './shared-secret.js';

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
      return identityOf('anonymous');
    },
  };
}

async function credentialAuthenticator(
  auth: ServerAuth | AuthFunction,
  secrets: Secrets,
  log: Logger,
): Promise<Authenticator> {
  if (typeof auth === 'function') return functionAuthenticator(auth, secrets, log);
  if (auth.scheme !== 'jwt') return sharedSecretAuthenticator(auth, secrets);
  const { jwtAuthenticator } = await import('./jwt-auth.js');
  return jwtAuthenticator(auth, log);
}

async function identifierOf(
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

/** Reads the secrets that the settings name, and tells `secrets` of each. */
export async function authenticatorOf(
  settings: Settings,
  secrets: Secrets,
  log: Logger,
): Promise<Authenticator> {
  const identifier = await identifierOf(settings, secrets, log);
  const { requireRole } = settings;
  if (!requireRole) return identifier;
  if (!identifier.givesRoles) {
    throw new A2AConfigError(
      '--require-role would refuse everyone, since no caller has a role; ' +
        'give roles in --credentials-file, or name their claim with --roles-claim',
    );
  }
  return {
    ...identifier,
    async authenticate(arrival) {
      const identity = await identifier.authenticate(arrival);
      demandRole(identity, requireRole, 'this server');
      return identity;
    },
  };
}
