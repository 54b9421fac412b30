import { A2AConfigError } from '../../machines/protocol/errors.js';
import type { Credential } from '../../transport/auth/credential.js';
import type { Values } from '../../runtime/option-kinds.js';
import type { ServerAuth, Settings } from '../../transport/server/settings.js';
import { UsageError } from '../exit.js';
import type { CREDENTIAL_OPTIONS, SERVER_AUTH_OPTIONS } from '../options.js';

/** The scheme and its settings, without a secret yet. */
export function schemeFromFlags(flags: Values<typeof CREDENTIAL_OPTIONS>): Credential {
  const { scheme, username, apiKeyHeader: header } = flags;
  if (username !== undefined && scheme !== 'basic') {
    throw new UsageError('--username needs --auth basic');
  }
  if (header !== undefined && scheme !== 'api-key') {
    throw new UsageError('--api-key-header needs --auth api-key');
  }
  if (scheme === 'basic') return { scheme, username };
  return scheme === 'api-key' ? { scheme, header } : { scheme };
}

/** The names of the sources that are set. More than one is an error. */
export function onlySource(sources: Record<string, unknown>): string | undefined {
  const given = Object.keys(sources).filter((name) => sources[name]);
  if (given.length <= 1) return given[0];
  throw new A2AConfigError(
    `${given.join(' and ')} are given; use exactly one source of credential`,
  );
}

export async function promptForSecret(message: string): Promise<string> {
  const { default: password } = await import('@inquirer/password');
  return password({ message }, { output: process.stderr }).catch(() => {
    throw new A2AConfigError('no secret was entered');
  });
}

function jwtFromFlags(flags: Values<typeof SERVER_AUTH_OPTIONS>): ServerAuth | undefined {
  const { scheme, issuer, audience, jwksUrl, rolesClaim } = flags;
  if (scheme === 'jwt') {
    if (issuer && audience) return { scheme, issuer, audience, jwksUrl, rolesClaim };
    throw new UsageError('--auth jwt needs --issuer and --audience');
  }
  if (rolesClaim) throw new UsageError('--roles-claim needs --auth jwt');
  if (!issuer && !audience && !jwksUrl) return undefined;
  throw new UsageError('--issuer, --audience and --jwks-url need --auth jwt');
}

/** Nothing if the server is to run without a credential, or with client certificates alone. */
export async function serverAuthFromFlags(
  flags: Values<typeof SERVER_AUTH_OPTIONS>,
  { allowUnauthenticated, tlsClientCa }: Pick<Settings, 'allowUnauthenticated' | 'tlsClientCa'>,
): Promise<ServerAuth | undefined> {
  const { secretEnv, secretFile, credentialsFile } = flags;
  const jwt = jwtFromFlags(flags);
  const scheme = schemeFromFlags({
    ...flags,
    scheme: flags.scheme === 'jwt' ? 'bearer' : flags.scheme,
  });
  const secret = process.env.TROUPE_SECRET || undefined;
  const source = onlySource({
    '--auth jwt': jwt,
    '--secret-env': secretEnv,
    '--secret-file': secretFile,
    TROUPE_SECRET: secretEnv !== 'TROUPE_SECRET' && secret,
    '--credentials-file': credentialsFile,
    '--allow-unauthenticated': allowUnauthenticated,
  });
  onlySource({ '--tls-client-ca': tlsClientCa, '--allow-unauthenticated': allowUnauthenticated });
  if (jwt) return jwt;
  // A certificate is enough, unless a secret or another scheme than the default is given too.
  if (allowUnauthenticated || (tlsClientCa && !source && flags.scheme === 'bearer'))
    return undefined;
  if (credentialsFile !== undefined) {
    const { readCredentialsFile } = await import('./credentials-file.js');
    return { ...scheme, callers: readCredentialsFile(credentialsFile) };
  }
  if (source === 'TROUPE_SECRET') return { ...scheme, secretEnv: source };
  if (source) return { ...scheme, secretEnv, secretFile };
  if (process.stdin.isTTY && process.stderr.isTTY) {
    // Asked for when it is first needed, which is after the agent file has loaded.
    return { ...scheme, provider: () => promptForSecret('Secret that callers must present:') };
  }
  throw new A2AConfigError(
    'no credential: set TROUPE_SECRET, or give --secret-env, --secret-file or ' +
      '--credentials-file; on loopback, --allow-unauthenticated serves without one',
  );
}
