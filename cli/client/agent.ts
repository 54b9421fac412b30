import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { Caller } from '../../transport/client/caller.js';
import { A2AAuthError } from '../../transport/client/errors.js';
import {
  type ClientSettings,
  clientSettingsOf,
  endpointOf,
} from '../../transport/client/options.js';
import type { Credential } from '../../transport/auth/credential.js';
import { isLoopback } from '../../transport/http/loopback.js';
import { UsageError } from '../exit.js';
import { CREDENTIAL_OPTIONS } from '../options.js';
import { onlySource, promptForSecret, schemeFromFlags } from '../serving/server-auth.js';
import {
  AGENT_FLAGS,
  type Arguments,
  CONNECTION_FLAGS,
  givenFor,
  readClientFlags,
  STREAMING_FLAGS,
} from './flags.js';

const SECRET_VARIABLE = 'TROUPE_CLIENT_SECRET';

function endpointFor(reference: string | undefined): string {
  if (reference === undefined) {
    throw new UsageError('name the agent with -a URL (--agent-card), or in TROUPE_AGENT_CARD');
  }
  if (/^([./~]|file:|[^/:]*\.json$)/.test(reference)) {
    throw new UsageError("--agent-card takes the agent's URL or host, not a file");
  }
  const isBare = !reference.includes('://') && URL.canParse(`https://${reference}`);
  const isLocal = isBare && isLoopback(new URL(`https://${reference}`).hostname);
  const endpoint = isBare ? `${isLocal ? 'http' : 'https'}://${reference}` : reference;
  endpointOf(endpoint, '--agent-card');
  return endpoint;
}

async function credentialOf(argv: Arguments): Promise<Credential | undefined> {
  const flags = readClientFlags(CREDENTIAL_OPTIONS, argv);
  const { secretEnv, secretFile } = flags;
  const scheme = schemeFromFlags(flags);
  const source = onlySource({
    '--secret-env': secretEnv,
    '--secret-file': secretFile,
    [SECRET_VARIABLE]: secretEnv !== SECRET_VARIABLE && process.env[SECRET_VARIABLE],
  });
  if (source === SECRET_VARIABLE) return { ...scheme, secretEnv: source };
  if (source) return { ...scheme, secretEnv, secretFile };
  if (givenFor(CREDENTIAL_OPTIONS.scheme, argv) === undefined) return undefined;
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    throw new A2AAuthError(`--auth ${flags.scheme} was given without a secret`);
  }
  const secret = await promptForSecret('Secret for the agent:');
  return { ...scheme, provider: () => secret };
}

export async function settingsFromFlags(argv: Arguments): Promise<ClientSettings> {
  try {
    const connection = {
      ...readClientFlags(CONNECTION_FLAGS, argv),
      ...readClientFlags(STREAMING_FLAGS, argv),
    };
    const { cardUrl = '' } = connection;
    const origin = URL.canParse(cardUrl) ? new URL(cardUrl).origin : undefined;
    const endpoint = endpointFor(readClientFlags(AGENT_FLAGS, argv).agentCard ?? origin);
    return clientSettingsOf({ ...connection, endpoint, auth: await credentialOf(argv) });
  } catch (error) {
    throw error instanceof A2AConfigError ? new UsageError(error.message) : error;
  }
}

/** A secret that cannot be read is a failure of authentication, with that exit code. */
export async function callerFor(settings: ClientSettings): Promise<Caller> {
  await settings.credential?.read().catch((error: unknown) => {
    throw new A2AAuthError(messageOf(error));
  });
  return new Caller(settings);
}
