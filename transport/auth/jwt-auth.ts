import { errors, jwtVerify, type JWTPayload, type JWTVerifyOptions } from 'jose';
import type { JsonObject } from '../../machines/protocol/a2a.js';
import type { SecurityScheme } from '../../machines/protocol/agent-card.js';
import { A2AConfigError, propertyOf } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { isRole } from '../../runtime/operations/roles.js';
import type { Logger } from '../../runtime/services/services.js';
import { afterWord, type Authenticator } from './authenticator.js';
import { discoverKeys, discoveryUrlOf, IssuerKeys } from './issuer-keys.js';
import { checkKeys } from '../../runtime/option-kinds.js';

/** Bearer tokens that an identity provider signs. */
export interface JwtAuth {
  scheme: 'jwt';
  /** The tokens' `iss`, exactly. */
  issuer: string;
  /** What a token's `aud` must name. */
  audience: string;
  /** Where the issuer's keys are. Without it, OpenID Connect discovery finds them. */
  jwksUrl?: string;
  /** The claim that lists the caller's roles, such as `groups` or `realm_access.roles`. */
  rolesClaim?: string;
}

/** OAuth writes these as one text, with spaces between. In any other, a space is part of a name. */
const SCOPE_CLAIMS = ['scope', 'scp'];

/** A claim's own name may have dots, as Auth0's URLs do, so that is tried before a path. */
function rolesIn(payload: JWTPayload, claim: string): string[] {
  const value = payload[claim] ?? claim.split('.').reduce<unknown>(propertyOf, payload);
  const isScope = typeof value === 'string' && SCOPE_CLAIMS.includes(claim);
  return [...new Set((isScope ? value.split(' ') : [value].flat()).filter(isRole))];
}

async function verify(
  token: string,
  keys: IssuerKeys,
  claims: JWTVerifyOptions,
): Promise<JWTPayload> {
  try {
    return (await jwtVerify(token, keys.find, claims)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    // The token names no key, and the issuer has several.
    for await (const key of error) {
      try {
        return (await jwtVerify(token, key, claims)).payload;
      } catch (failure) {
        if (!(failure instanceof errors.JWSSignatureVerificationFailed)) throw failure;
      }
    }
    throw new errors.JWSSignatureVerificationFailed();
  }
}

const isKeyUnknown = (error: unknown): boolean =>
  error instanceof errors.JWKSNoMatchingKey ||
  error instanceof errors.JWSSignatureVerificationFailed;

function faultOf(error: unknown): string {
  if (error instanceof errors.JWTExpired) return 'it has expired';
  if (error instanceof errors.JWTClaimValidationFailed) {
    return `its ${error.claim} claim is ${error.reason === 'missing' ? 'missing' : 'not accepted'}`;
  }
  if (isKeyUnknown(error)) return "none of the issuer's keys signed it";
  return 'it is missing, malformed, or not signed with a public-key algorithm';
}

function refuse(fault: string): never {
  throw new ProtocolError('UNAUTHENTICATED', `a valid bearer JWT is required: ${fault}`);
}

export async function jwtAuthenticator(auth: JwtAuth, log: Logger): Promise<Authenticator> {
  checkKeys('jwt auth key', auth, ['scheme', 'issuer', 'audience', 'jwksUrl', 'rolesClaim']);
  const { issuer, audience, jwksUrl, rolesClaim } = auth;
  if (![issuer, audience].every((claim) => typeof claim === 'string' && claim !== '')) {
    throw new A2AConfigError('jwt auth needs an issuer and an audience');
  }
  if (rolesClaim !== undefined && (typeof rolesClaim !== 'string' || rolesClaim === '')) {
    throw new A2AConfigError('rolesClaim must be the name of a claim, such as groups');
  }
  const keys = new IssuerKeys(jwksUrl ?? (await discoverKeys(issuer)), log);
  const claims = { issuer, audience, requiredClaims: ['exp', 'sub'] };

  // Either will do: the first for a client that holds a token, the second to learn how to get one.
  const securitySchemes: Record<string, SecurityScheme> = {
    jwt: { httpAuthSecurityScheme: { scheme: 'bearer', bearerFormat: 'JWT' } },
    ...(jwksUrl === undefined && {
      oidc: { openIdConnectSecurityScheme: { openIdConnectUrl: discoveryUrlOf(issuer) } },
    }),
  };
  return {
    severalPrincipals: true,
    givesRoles: rolesClaim !== undefined,
    security: {
      securitySchemes,
      securityRequirements: Object.keys(securitySchemes).map((name) => ({
        schemes: { [name]: { list: [] } },
      })),
    },
    challenge: 'Bearer realm="a2a"',
    async authenticate(arrival) {
      const token = afterWord('bearer', arrival);
      const payload = await verify(token, keys, claims)
        .catch(async (error: unknown) => {
          if (!isKeyUnknown(error)) throw error;
          await keys.refresh();
          return verify(token, keys, claims);
        })
        .catch((error: unknown) => {
          if (error instanceof ProtocolError) throw error;
          return refuse(faultOf(error));
        });
      const { sub } = payload;
      if (typeof sub !== 'string' || !/^\P{Cc}{1,1024}$/u.test(sub)) {
        refuse('its sub claim must be one line of up to 1024 characters');
      }
      const roles = rolesClaim === undefined ? [] : rolesIn(payload, rolesClaim);
      return { principal: `jwt:${issuer}#${sub}`, roles, claims: payload as JsonObject };
    },
  };
}
