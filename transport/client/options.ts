import type { ActorOptions, AnyActorLogic } from 'xstate';
import { A2AConfigError } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import { type Credential, type CredentialReference, referenceTo } from '../auth/credential.js';
import { isLoopback } from '../http/loopback.js';
import {
  baseUrl,
  checkKeys,
  choice,
  duration,
  type Kind,
  listOf,
  type OptionTable,
  size,
  text,
  toggle,
  type Values,
  valuesOf,
  wholeNumber,
} from '../../runtime/option-kinds.js';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const interval: Kind<number> = {
  ...duration,
  expects: `a number of milliseconds from 1 to ${LONGEST_TIMER_MS}`,
  expectsAsText: 'a duration from 1ms to 24d, such as 500ms or 30s',
  accepts: (value): value is number =>
    duration.accepts(value) && value >= 1 && value <= LONGEST_TIMER_MS,
};

export const CLIENT_OPTIONS = {
  cardUrl: {
    flag: 'card-url',
    kind: text('URL'),
    describe: "The Agent Card's exact address, on the agent's origin",
  },
  interfaceUrl: {
    flag: 'interface-url',
    kind: text('URL'),
    describe: "Where to send requests, on the agent's origin, if the card names the wrong address",
  },
  taskTimeoutMs: {
    flag: 'timeout',
    kind: duration,
    default: '10m',
    describe: 'Stop waiting after this long, and leave the task running; 0 is never',
  },
  requestTimeoutMs: {
    flag: 'request-timeout',
    kind: interval,
    default: '30s',
    describe: 'How long one request may take, and a stream stay silent',
  },
  pollIntervalMs: {
    flag: 'poll-interval',
    kind: interval,
    default: '500ms',
    describe: 'The pause between two reads of a task that is not streamed',
  },
  retries: {
    flag: 'retries',
    kind: wholeNumber(0),
    default: '5',
    describe: 'How often a read is tried again; a watched task is read until the timeout',
  },
  resend: {
    flag: 'resend',
    kind: toggle,
    default: 'false',
    describe: 'Wait out a restart until the timeout, and send a message again where that is safe',
  },
  streaming: {
    flag: 'stream',
    kind: toggle,
    default: 'true',
    describe: 'Follow a task by its stream, if the agent has one, and not by polling',
  },
  maxResponseBytes: {
    flag: 'max-response-bytes',
    kind: size,
    // A Troupe server's largest page: one task, of 128 MiB and a last message that it shows twice.
    default: '300MiB',
    describe: "The largest response, stream event or sum of a task's artifacts",
  },
  transports: {
    flag: 'transport',
    kind: listOf(choice('jsonrpc', 'http+json')),
    describe: "The bindings to prefer, best first: jsonrpc, http+json; then the card's order",
  },
  protocolVersion: {
    flag: 'a2a-version',
    kind: choice('1.0', '0.3'),
    describe: 'Speak only this version of A2A; by default the newest that the card offers',
  },
  caFile: {
    flag: 'ca-file',
    kind: text('FILE'),
    describe: 'Trust the certificate authorities in this PEM file, and no others',
  },
  clientCertFile: {
    flag: 'client-cert',
    kind: text('FILE'),
    describe: 'Present the client certificate in this PEM file',
  },
  clientKeyFile: {
    flag: 'client-key',
    kind: text('FILE'),
    describe: "The client certificate's private key, unless it is in the same file",
  },
  cardKeyFile: {
    flag: 'card-key',
    kind: text('FILE'),
    describe: 'Require an Agent Card signed by this key: a PEM, JWK or JWKS file',
  },
} satisfies OptionTable;

interface ProgramOptions {
  /** A public key that must have signed the Agent Card: PEM text, a JWK or a JWKS. */
  cardKey?: string | object;
  /** An XState inspector. It is given to the actor of each call. */
  inspect?: ActorOptions<AnyActorLogic>['inspect'];
}

/** See docs/calling.md. */
export interface ConnectOptions extends Partial<Values<typeof CLIENT_OPTIONS>>, ProgramOptions {
  /** The base URL under which the Agent Card is found, or the card's own URL. */
  endpoint: string;
  auth?: Credential;
}

export interface ClientSettings extends Values<typeof CLIENT_OPTIONS>, ProgramOptions {
  endpoint: URL;
  credential?: CredentialReference;
}

export function endpointOf(endpoint: unknown, name = 'endpoint'): URL {
  // The value is not shown, since it may hold a password.
  if (!baseUrl.accepts(endpoint)) throw new A2AConfigError(`${name} must be ${baseUrl.expects}`);
  const url = new URL(endpoint);
  if (url.protocol === 'http:' && !isLoopback(url.hostname)) {
    throw new A2AConfigError(`${name} ${url.origin} is not on this machine, so it must use https`);
  }
  url.pathname = url.pathname.replace(/\/+$/, '');
  return url;
}

/** The credential goes to these addresses too, so each must be on the endpoint's origin. */
function addressAt(
  endpoint: URL,
  name: 'cardUrl' | 'interfaceUrl',
  given?: string,
): string | undefined {
  if (given === undefined) return undefined;
  const isAddress = /^(https?:)?\//i.test(given) && URL.canParse(given, endpoint.href);
  const url = isAddress ? new URL(given, endpoint) : undefined;
  if (url?.origin === endpoint.origin && !url.username && !url.password) return url.href;
  throw new A2AConfigError(
    `${name} (--${CLIENT_OPTIONS[name].flag}) must be a path from /, or a URL without a password ` +
      `on the endpoint's origin, ${endpoint.origin}`,
  );
}

export function clientSettingsOf(options: ConnectOptions): ClientSettings {
  if (!isObject(options)) throw new A2AConfigError('connect takes an object: { endpoint }');
  const { auth, cardKey, inspect } = options;
  const known = [...Object.keys(CLIENT_OPTIONS), 'endpoint', 'auth', 'cardKey', 'inspect'];
  checkKeys('option', options, known);
  const values = valuesOf(CLIENT_OPTIONS, options);
  if (values.clientKeyFile !== undefined && values.clientCertFile === undefined) {
    throw new A2AConfigError('a client key was given without its client certificate');
  }
  if (cardKey !== undefined && values.cardKeyFile !== undefined) {
    throw new A2AConfigError('give cardKey or cardKeyFile, not both');
  }
  const credential = auth ? referenceTo(auth) : undefined;
  const endpoint = endpointOf(options.endpoint);
  const cardUrl = addressAt(endpoint, 'cardUrl', values.cardUrl);
  const interfaceUrl = addressAt(endpoint, 'interfaceUrl', values.interfaceUrl);
  return { ...values, endpoint, cardUrl, interfaceUrl, credential, cardKey, inspect };
}

export const WATCH_OPTIONS = {
  waitThrough: {
    flag: 'wait-through',
    kind: choice('approvals', 'pauses'),
    describe: 'Go on waiting while the task waits for a role (approvals), or at any pause (pauses)',
  },
} satisfies OptionTable;
