/** The contract between the bindings and the ways to authenticate a caller. */
import type { X509Certificate } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { AgentCard } from '../../machines/protocol/agent-card.js';
import type { Identity } from '../../runtime/operations/caller.js';

/** What a binding knows of a request before it reads the body. */
export interface Arrival {
  /** The empty string if there is no such header. */
  header: (name: string) => string;
  headers: () => IncomingHttpHeaders;
  /** On every binding but gRPC. */
  raw?: IncomingMessage;
  socket: Pick<Socket, 'remoteAddress'>;
  /** The client's certificate, if it showed one that a trusted authority issued. */
  certificate?: () => X509Certificate | undefined;
}

export interface Authenticator {
  severalPrincipals: boolean;
  /** Whether any caller can have a role. */
  givesRoles?: boolean;
  /** What the Agent Card says of it. */
  security: Pick<AgentCard, 'securitySchemes' | 'securityRequirements'>;
  /** The `WWW-Authenticate` header of a 401. */
  challenge?: string;
  /** Refuses with a `ProtocolError`. */
  authenticate(arrival: Arrival): Identity | Promise<Identity>;
}

/** What follows a scheme's word, given in lower case, in `Authorization`. */
export function afterWord(word: string, { header }: Arrival): string {
  const [, scheme, rest = ''] = /^(\w+) +(.*)$/.exec(header('authorization')) ?? [];
  return scheme?.toLowerCase() === word ? rest : '';
}
