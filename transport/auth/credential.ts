import { readFile } from 'node:fs/promises';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { checkKeys } from '../../runtime/option-kinds.js';

/** Where a secret is to be found, under names that suit any scheme. */
export interface SecretSource {
  credentialEnv?: string;
  credentialFile?: string;
  /** The same as `credentialEnv`, spelled like the flag. */
  secretEnv?: string;
  /** The same as `credentialFile`, spelled like the flag. */
  secretFile?: string;
  provider?: () => string | Promise<string>;
}

/** A scheme, and exactly one place to read its secret from. */
export type Credential = SecretSource &
  (
    | { scheme: 'basic'; username?: string; passwordEnv?: string; passwordFile?: string }
    | { scheme: 'bearer'; tokenEnv?: string; tokenFile?: string }
    | { scheme: 'api_key' | 'api-key'; header?: string; apiKeyEnv?: string; apiKeyFile?: string }
  );

export type Scheme = 'basic' | 'bearer' | 'api_key';

export const DEFAULT_USERNAME = 'troupe';
export const DEFAULT_API_KEY_HEADER = 'X-API-Key';

const SCHEMES = {
  basic: { noun: 'password', fields: ['username'] },
  bearer: { noun: 'token', fields: [] },
  api_key: { noun: 'apiKey', fields: ['header'] },
};

/** A credential that has been checked. It holds the way to the secret, not the secret. */
export interface CredentialReference {
  scheme: Scheme;
  username: string;
  header?: string;
  read(): Promise<string>;
}

function schemeOf(given: unknown): Scheme {
  const scheme = given === 'api-key' ? 'api_key' : given;
  if (scheme === 'basic' || scheme === 'bearer' || scheme === 'api_key') return scheme;
  throw new A2AConfigError('auth.scheme must be basic, bearer or api_key, or for a server jwt');
}

async function fetchSecret(key: string, source: unknown): Promise<[where: string, value: unknown]> {
  if (typeof source === 'function') return ['the credential provider', await source()];
  if (typeof source !== 'string') throw new A2AConfigError(`auth.${key} must be a string`);
  if (key.endsWith('Env')) {
    // Text that is no variable's name may be the secret itself, given by mistake.
    const name = /^[A-Z_][A-Z\d_]*$/.test(source) ? source : 'that should hold the secret';
    return [`the environment variable ${name}`, process.env[source]];
  }
  if (!key.endsWith('File')) return ['the secret', source];
  try {
    return [`the secret file ${source}`, new TextDecoder().decode(await readFile(source))];
  } catch (error) {
    throw new A2AConfigError(`the secret file ${source} cannot be read: ${messageOf(error)}`);
  }
}

async function readSecret(scheme: Scheme, key: string, source: unknown): Promise<string> {
  const [where, value] = await fetchSecret(key, source);
  const given = typeof value === 'string' ? value : '';
  // A password may end in a space. A header cannot.
  const secret = scheme === 'basic' ? given.replace(/[\r\n]+$/, '') : given.trim();
  if (secret === '') throw new A2AConfigError(`${where} is empty or not set`);
  if (/[\p{Cc}\ufffd]/u.test(secret)) {
    throw new A2AConfigError(`${where} must be one line of UTF-8 text`);
  }
  return secret;
}

/** A server may be given the secret itself (`literal`); a client keeps only a reference. */
export function referenceTo(
  credential: { scheme: unknown; username?: unknown; header?: unknown },
  { literal = false } = {},
): CredentialReference {
  const scheme = schemeOf(credential.scheme);
  const { noun, fields } = SCHEMES[scheme];
  const sourceKeys = [
    ...[noun, 'credential', 'secret'].flatMap((word) => [`${word}Env`, `${word}File`]),
    ...(literal ? [noun, 'secret'] : []),
    'provider',
  ];
  const given = Object.entries(credential).filter(([, value]) => value !== undefined);
  checkKeys(`${scheme} auth key`, Object.fromEntries(given), ['scheme', ...fields, ...sourceKeys]);

  const [source, ...others] = given.filter(([key]) => sourceKeys.includes(key));
  if (!source || others.length > 0) {
    const found = source ? [source, ...others].map(([key]) => key).join(' and ') : 'none';
    throw new A2AConfigError(
      `${scheme} auth needs exactly one of ${noun}Env, ${noun}File and provider, but has ${found}`,
    );
  }
  const { username = DEFAULT_USERNAME, header } = credential;
  if (typeof username !== 'string' || !/^[^:\p{Cc}]+$/u.test(username)) {
    throw new A2AConfigError('a Basic username must not be empty or hold a colon');
  }
  if (
    header !== undefined &&
    !(typeof header === 'string' && /^[\w!#$%&'*+.^`|~-]+$/.test(header))
  ) {
    throw new A2AConfigError(`the API key header ${JSON.stringify(header)} is not a header name`);
  }
  return { scheme, username, header, read: () => readSecret(scheme, ...source) };
}
