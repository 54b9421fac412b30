import type { X509Certificate } from 'node:crypto';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { identityOf } from '../../runtime/operations/caller.js';
import type { Authenticator } from './authenticator.js';

/**
 * A name, not a fingerprint, so that a renewed certificate keeps its tasks. A subject without a
 * common name is often the same for a whole fleet, as with SPIFFE, whose members differ only in
 * their alternative names.
 */
function nameIn({ subject = '', subjectAltName }: Partial<X509Certificate>): string {
  const name = subject.replaceAll('\n', ',');
  return /(^|\n| \+ )CN=/.test(subject) ? name : (subjectAltName ?? name);
}

/**
 * The certificate is the principal. If there is a credential `also`, the caller needs both, and
 * that one gives the roles.
 */
export function certificateAuthenticator(also?: Authenticator): Authenticator {
  const { securitySchemes, securityRequirements = [{ schemes: {} }] } = also?.security ?? {};
  return {
    severalPrincipals: true,
    givesRoles: also?.givesRoles,
    security: {
      securitySchemes: { mtls: { mtlsSecurityScheme: {} }, ...securitySchemes },
      securityRequirements: securityRequirements.map(({ schemes }) => ({
        schemes: { mtls: { list: [] }, ...schemes },
      })),
    },
    challenge: also?.challenge,
    async authenticate(arrival) {
      const certificate = arrival.certificate?.();
      const name = certificate && nameIn(certificate);
      if (!name) {
        const message = 'a valid client certificate, from an authority trusted here, is required';
        throw new ProtocolError('UNAUTHENTICATED', message);
      }
      const principal = `cert:${name}`;
      return { ...identityOf(principal), ...(await also?.authenticate(arrival)), principal };
    },
  };
}
