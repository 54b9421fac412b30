import { hash, scryptSync, timingSafeEqual } from 'node:crypto';
import type { SecurityScheme } from '../../machines/protocol/agent-card.js';
import { A2AConfigError, messageOf, quote } from '../../machines/protocol/errors.js';
import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { type Identity, identityOf } from '../../runtime/operations/caller.js';
import type { Secrets } from '../../runtime/services/secrets.js';
import { afterWord, type Arrival, type Authenticator } from './authenticator.js';
import {
  type Credential,
  type CredentialReference,
  DEFAULT_API_KEY_HEADER,
  referenceTo,
  type Scheme,
  type SecretSource,
} from './credential.js';
import { type Grants, grantsOf } from './grants.js';

/** One of several callers. With Basic, `principal` is also the username. */
export interface CallerCredential extends SecretSource, Grants {
  principal: string;
  secret?: string;
}

/** Basic, Bearer or an API key: one credential, or a list of `callers`. */
export type SharedSecretAuth = Credential & {
  callers?: CallerCredential[];
  /** The secret itself, for a program that already holds it; or under the scheme's own word. */
  secret?: string;
  password?: string;
  token?: string;
  apiKey?: string;
};

interface Dialect {
  scheme: SecurityScheme;
  challenge: string;
  /** The bytes that the request offers as proof. */
  proofIn(arrival: Arrival): Buffer;
}

/** Node reads a header's bytes as Latin-1, so that gives them back unchanged. */
const dialects: Record<Scheme, (apiKeyHeader: string) => Dialect> = {
  basic: () => ({
    scheme: { httpAuthSecurityScheme: { scheme: 'basic' } },
    challenge: 'Basic realm="a2a", charset="UTF-8"',
    proofIn(arrival) {
      const encoded = afterWord('basic', arrival);
      return Buffer.from(/^[\w+/-]+=*$/.test(encoded) ? encoded : '', 'base64');
    },
  }),
  bearer: () => ({
    scheme: { httpAuthSecurityScheme: { scheme: 'bearer' } },
    challenge: 'Bearer realm="a2a"',
    proofIn: (arrival) => Buffer.from(afterWord('bearer', arrival), 'latin1'),
  }),
  api_key: (name) => ({
    scheme: { apiKeySecurityScheme: { location: 'header', name } },
    challenge: `ApiKey realm="a2a", header="${name}"`,
    proofIn: ({ header }) => Buffer.from(header(name), 'latin1'),
  }),
};

const digestOf = (proof: string | Buffer): Buffer => hash('sha256', proof, 'buffer');

/** The name is stored and logged, so it comes from a hash that makes guessing the secret slow. */
function principalOfKey(secret: string): string {
  return `key:${scryptSync(secret, 'a2a-troupe principal', 16, { N: 4096 }).toString('hex')}`;
}

interface Holder {
  /** Nothing for a lone token or key, whose principal comes from the secret. */
  name?: string;
  reference: CredentialReference;
  secret: string;
  grants?: Grants;
}

async function holdersOf({ callers, ...single }: SharedSecretAuth): Promise<Holder[]> {
  if (!callers) {
    const reference = referenceTo(single, { literal: true });
    const name = reference.scheme === 'basic' ? reference.username : undefined;
    return [{ name, reference, secret: await reference.read() }];
  }
  const holders: Holder[] = [];
  for (const { principal: name, roles, tokensPerDay, ...source } of callers) {
    if (typeof name !== 'string' || !/^\P{Cc}+$/u.test(name)) {
      throw new A2AConfigError('each caller needs a principal: one line of text');
    }
    const username = single.scheme === 'basic' ? name : undefined;
    try {
      const reference = referenceTo({ ...single, ...source, username }, { literal: true });
      const grants = grantsOf({ roles, tokensPerDay });
      holders.push({ name, reference, grants, secret: await reference.read() });
    } catch (error) {
      throw new A2AConfigError(`caller ${quote(name)}: ${messageOf(error)}`, { cause: error });
    }
  }
  return holders;
}

export async function sharedSecretAuthenticator(
  auth: SharedSecretAuth,
  secrets: Secrets,
): Promise<Authenticator> {
  const holders = await holdersOf(auth);
  const [first] = holders;
  if (!first) throw new A2AConfigError('the list of callers is empty');
  const { scheme, header = DEFAULT_API_KEY_HEADER } = first.reference;

  const callers: { identity: Identity; digest: Buffer }[] = [];
  for (const { name, reference, secret, grants } of holders) {
    const proof = scheme === 'basic' ? `${reference.username}:${secret}` : secret;
    secrets.add(secret);
    if (scheme === 'basic') secrets.add(Buffer.from(proof).toString('base64'));
    const principal = name === undefined ? principalOfKey(secret) : `user:${name}`;
    const digest = digestOf(proof);
    const twin = callers.find((caller) => caller.digest.equals(digest))?.identity;
    if (twin) throw new A2AConfigError(`${twin.principal} and ${principal} have the same secret`);
    // Or a secret that is added for a rotation could spend without bound.
    const same = callers.find(({ identity }) => identity.principal === principal)?.identity;
    if (same && same.tokensPerDay !== grants?.tokensPerDay) {
      throw new A2AConfigError(
        `${principal} is listed with two budgets; give each of their entries the same tokens_per_day`,
      );
    }
    callers.push({ identity: { ...identityOf(principal), ...grants }, digest });
  }

  const dialect = dialects[scheme](header);
  return {
    severalPrincipals: new Set(callers.map(({ identity }) => identity.principal)).size > 1,
    givesRoles: callers.some(({ identity }) => identity.roles.length > 0),
    security: {
      securitySchemes: { [scheme]: dialect.scheme },
      securityRequirements: [{ schemes: { [scheme]: { list: [] } } }],
    },
    challenge: dialect.challenge,
    authenticate(arrival) {
      // Digests have one length and every caller's is compared, so the time tells nothing.
      const offered = digestOf(dialect.proofIn(arrival));
      const [caller] = callers.filter(({ digest }) => timingSafeEqual(digest, offered));
      if (caller) return caller.identity;
      const wanted = scheme === 'api_key' ? `API key in ${header}` : `${scheme} credential`;
      throw new ProtocolError('UNAUTHENTICATED', `a valid ${wanted} is required`);
    },
  };
}
