import { Secrets } from '../../runtime/services/secrets.js';
import type { StoreReader } from '../../storage/store.js';
import type { Actors } from './inspector/actors.js';
import type { Service } from '../server/service.js';

/** What a console looks at: a running server, or a state directory alone. */
export interface Subject {
  name: string;
  /** The names of all the agents, if it is one of a set. */
  set?: string[];
  /** It is a database that is read from outside. */
  isDatabase?: boolean;
  /** Throws a `ProtocolError` while a server is starting, and once it has stopped. */
  store(): StoreReader;
  live?: Live;
}

export interface Live {
  service: Service;
  actors: Actors;
  /** The page of Stately's inspector. */
  statelyUrl: string;
}

/** Without a server, the only secrets that are known are those of this process's environment. */
export function withoutSecrets(live: Live | undefined, text: string): string {
  return (live?.service.secrets ?? new Secrets()).redact(text);
}
