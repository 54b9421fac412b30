import { ACTIVE_STATES, isTerminal, type Json, PAUSED_STATES } from '../machines/a2a.js';
import type { Transaction } from './group-commit.js';
import type { KeyReader } from './keyspace.js';
import { EVERYONE, keys, prefixes, principalScope, scopeName, type SessionRow } from './layout.js';
import { mark, mustRead, read, removeAll, under, write } from './rows.js';
import { changeArtifacts, expireInSession, forgetDeadlines } from './session-artifacts.js';
import type { Checkpoint, Commit, SessionId } from './store.js';

const UNFINISHED_STATES = [...ACTIVE_STATES, ...PAUSED_STATES];

/** A session is listed and counted for everyone and for its principal. */
const scopesOf = (session: SessionId): string[] => [EVERYONE, principalScope(session)];

function idleKeys(row: SessionRow): string[] {
  const { idleSince } = row;
  if (idleSince === undefined) return [];
  return scopesOf(row).map((scope) => keys.idleSession(scope, idleSince, scopeName(row)));
}

export function hasSession(reader: KeyReader, session: SessionId): boolean {
  return reader.get(keys.session(scopeName(session))) !== undefined;
}

/** Marks the session as in use, which keeps retention away from it, and creates it if need be. */
export function openSession(writer: Transaction, { principal, contextId }: SessionId): void {
  const key = keys.session(scopeName({ principal, contextId }));
  const row = read(writer, key);
  if (row) {
    for (const idleKey of idleKeys(row)) writer.remove(idleKey);
    write(writer, key, { ...row, idleSince: undefined });
  } else {
    write(writer, key, { principal, contextId, historyLength: 0, historyBytes: 0 });
    for (const scope of scopesOf({ principal, contextId })) {
      writer.counts.move(scope, undefined, 'sessions');
    }
  }
}

/** Applies a commit to its session. The task must have been reindexed already. */
export function updateSession(writer: Transaction, { task, checkpoint }: Commit): void {
  const session = scopeName(task);
  const fallsIdle = isTerminal(task.state) && writer.counts.total(session, UNFINISHED_STATES) === 0;
  if (!checkpoint && !fallsIdle) return;
  const row = mustRead(writer, keys.session(session));
  if (checkpoint) {
    if (checkpoint.state) write(writer, keys.sessionState(session), checkpoint.state);
    for (const item of checkpoint.remembered) {
      write(writer, keys.historyItem(session, row.historyLength++), item);
    }
    row.historyBytes = checkpoint.historyBytes;
    row.hasCheckpoint = true;
    if (checkpoint.artifacts) changeArtifacts(writer, session, checkpoint.artifacts);
  }
  if (row.hasArtifacts || checkpoint?.artifacts) {
    row.hasArtifacts = expireInSession(writer, session, task.statusAt);
  }
  if (fallsIdle) {
    row.idleSince = task.statusAt;
    for (const idleKey of idleKeys(row)) mark(writer, idleKey);
  }
  write(writer, keys.session(session), row);
}

export function dropSession(writer: Transaction, session: string): void {
  const row = mustRead(writer, keys.session(session));
  writer.remove(keys.session(session));
  if (row.hasArtifacts) forgetDeadlines(writer, session);
  if (row.hasCheckpoint) removeAll(writer, under(prefixes.checkpoint(session)));
  for (const idleKey of idleKeys(row)) writer.remove(idleKey);
  for (const scope of scopesOf(row)) writer.counts.move(scope, 'sessions', undefined);
}

/** Drops the idle sessions. One with an unfinished task stays, as if it had just begun. */
export function clearSessions(writer: Transaction): void {
  removeAll(writer, under(prefixes.checkpoints));
  removeAll(writer, under(prefixes.artifactDeadlines));
  for (const key of Array.from(writer.keys(under(prefixes.sessions)))) {
    const row = mustRead<SessionRow>(writer, key);
    if (row.idleSince === undefined)
      write(writer, key, { ...row, historyLength: 0, historyBytes: 0 });
    else dropSession(writer, scopeName(row));
  }
}

export function readCheckpoint(reader: KeyReader, id: SessionId): Checkpoint {
  const session = scopeName(id);
  const { hasCheckpoint, historyBytes = 0 } = read(reader, keys.session(session)) ?? {};
  return { state: (hasCheckpoint && read(reader, keys.sessionState(session))) || {}, historyBytes };
}

export function readHistory(reader: KeyReader, id: SessionId, last = Infinity): Json[] {
  const session = scopeName(id);
  const length = read(reader, keys.session(session))?.historyLength ?? 0;
  const first = Math.max(0, length - last);
  return Array.from({ length: length - first }, (_, offset) =>
    mustRead(reader, keys.historyItem(session, first + offset)),
  );
}
