/** The flags that have no counterpart in the library's options. */
import { choice, listOf, type OptionTable, text, toggle } from '../runtime/option-kinds.js';

export const AGENT_OPTIONS = {
  entry: {
    flag: 'entry',
    kind: text('NAME'),
    describe: "The export to serve; by default the file's default export or its only agent",
  },
  model: {
    flag: 'model',
    kind: text('MODEL'),
    describe: 'The model to use; a hand-written agent finds it in TROUPE_MODEL',
  },
} satisfies OptionTable;

/** For the commands that serve several agents. */
export const AGENTS_OPTIONS = {
  ...AGENT_OPTIONS,
  entry: {
    ...AGENT_OPTIONS.entry,
    kind: listOf(AGENT_OPTIONS.entry.kind),
    describe: `${AGENT_OPTIONS.entry.describe}; repeatable`,
  },
} satisfies OptionTable;

export const CREDENTIAL_OPTIONS = {
  scheme: {
    flag: 'auth',
    kind: choice('basic', 'bearer', 'api-key'),
    default: 'bearer',
    describe: 'The authentication scheme: basic, bearer or api-key',
  },
  username: {
    flag: 'username',
    kind: text('NAME'),
    describe: 'The username for basic; troupe unless given',
  },
  apiKeyHeader: {
    flag: 'api-key-header',
    kind: text('NAME'),
    describe: 'The header for api-key; X-API-Key unless given',
  },
  secretEnv: {
    flag: 'secret-env',
    kind: text('VARIABLE'),
    describe: 'Read the secret from this environment variable',
  },
  secretFile: {
    flag: 'secret-file',
    kind: text('FILE'),
    describe: 'Read the secret from this file',
  },
} satisfies OptionTable;

export const SERVER_AUTH_OPTIONS = {
  ...CREDENTIAL_OPTIONS,
  scheme: {
    ...CREDENTIAL_OPTIONS.scheme,
    kind: choice('basic', 'bearer', 'api-key', 'jwt'),
    describe: 'The authentication scheme: basic, bearer, api-key or jwt',
  },
  credentialsFile: {
    flag: 'credentials-file',
    kind: text('FILE'),
    describe:
      'Several callers: a YAML or JSON list of { principal, secret_env or secret_file, roles }',
  },
  issuer: {
    flag: 'issuer',
    kind: text('ISSUER'),
    describe: "For jwt: the tokens' iss, exactly; its keys are found by OpenID Connect discovery",
  },
  audience: {
    flag: 'audience',
    kind: text('NAME'),
    describe: "For jwt: what a token's aud must name",
  },
  jwksUrl: {
    flag: 'jwks-url',
    kind: text('URL'),
    describe: "For jwt: where the issuer's keys are, in place of discovery",
  },
  rolesClaim: {
    flag: 'roles-claim',
    kind: text('CLAIM'),
    describe: "For jwt: the claim that lists the caller's roles, such as realm_access.roles",
  },
} satisfies OptionTable;

export const GREETING_OPTIONS = {
  printExample: {
    flag: 'print-example',
    kind: toggle,
    default: 'false',
    describe: 'After the URL, print a curl command that calls the agent',
  },
} satisfies OptionTable;

const decision = { kind: toggle, default: 'false' };

export const REBIND_OPTIONS = {
  keepPaused: {
    ...decision,
    flag: 'keep-paused',
    describe: 'The changed agent will carry on the paused, queued and resumable tasks',
  },
  failPaused: { ...decision, flag: 'fail-paused', describe: 'Fail those tasks' },
  dropSessions: {
    ...decision,
    flag: 'drop-sessions',
    describe: 'Empty every session; needed when the adapter changed',
  },
} satisfies OptionTable;
