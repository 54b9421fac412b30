import { withPeers } from '../../runtime/optional-peer.js';

export function withDatabasePeers<T>(load: () => Promise<T>): Promise<T> {
  return withPeers('A database', ['pg', 'pg-boss@12'], load);
}
