import {
  ACTIVE_STATES,
  isTerminal,
  type Json,
  PAUSED_STATES,
} from '../../machines/protocol/a2a.js';
import {
  type KeyReader,
  mark,
  missingRow,
  mustRead,
  read,
  removeAll,
  under,
  write,
} from './keyspace.js';
import { sessionName } from '../names.js';
import { keys, prefixes, scopes, type SessionRow, shelvesOf } from './layout.js';
import { changeArtifacts, expireInSession, forgetDeadlines } from './session-artifacts.js';
import type { Checkpoint, Commit, SessionId } from '../records.js';
import { readSummary } from './summaries.js';
import type { Transaction } from './transaction.js';

const UNFINISHED = shelvesOf([...ACTIVE_STATES, ...PAUSED_STATES]);

/** A session is counted, and listed while it is idle, for everyone and for its principal. */
export function ownersOf({ principal }: SessionId): string[] {
  return [scopes.everyone, scopes.principal(principal)];
}

export function idleKeys(session: string, row: SessionRow): string[] {
  const { idleSince, isSpared } = row;
  if (idleSince === undefined) return [];
  return ownersOf(row).map((scope) => keys.idleSession(scope, idleSince, session, isSpared));
}

export function editSession(writer: Transaction, session: string): SessionRow {
  const row = writer.summaries.edit(scopes.session(session)).session;
  if (row) return row;
  throw missingRow(`of session ${session}`);
}

/** Marks the session as in use, which keeps retention away from it, and creates it if need be. */
export function openSession(writer: Transaction, { task, epoch = 0 }: Commit): void {
  const session = sessionName(task);
  const summary = writer.summaries.edit(scopes.session(session));
  if (summary.session) {
    for (const idleKey of idleKeys(session, summary.session)) writer.remove(idleKey);
    Object.assign(summary.session, { idleSince: undefined, isSpared: undefined });
  } else {
    const { principal, contextId } = task;
    summary.session = { principal, contextId, historyLength: 0, historyBytes: 0 };
    if (epoch > 0) summary.session.epoch = epoch;
    for (const scope of ownersOf(task)) writer.summaries.add(scope, 'sessions', 1);
  }
}

/** Applies a commit to its session. The task must have been refiled already. */
export function updateSession(
  writer: Transaction,
  { task, checkpoint }: Commit,
  now: number,
): void {
  const session = sessionName(task);
  const fallsIdle =
    isTerminal(task.state) && writer.summaries.total(scopes.session(session), UNFINISHED) === 0;
  if (!checkpoint && !fallsIdle) return;
  const row = editSession(writer, session);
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
    row.hasArtifacts = expireInSession(writer, session, Math.min(now, task.statusAt));
  }
  if (fallsIdle) listAsIdle(writer, session, task.statusAt);
}

export function listAsIdle(
  writer: Transaction,
  session: string,
  idleSince: number | undefined,
): void {
  const row = editSession(writer, session);
  for (const idleKey of idleKeys(session, row)) writer.remove(idleKey);
  Object.assign(row, { idleSince, isSpared: row.hasCheckpoint });
  for (const idleKey of idleKeys(session, row)) mark(writer, idleKey);
}

export function dropSession(writer: Transaction, session: string): void {
  const row = editSession(writer, session);
  writer.summaries.edit(scopes.session(session)).session = undefined;
  if (row.hasArtifacts) forgetDeadlines(writer, session);
  if (row.hasCheckpoint) removeAll(writer, under(prefixes.checkpoint(session)));
  for (const idleKey of idleKeys(session, row)) writer.remove(idleKey);
  for (const scope of ownersOf(row)) writer.summaries.add(scope, 'sessions', -1);
}

/** Drops the idle sessions. One with an unfinished task stays, as if it had just begun. */
export function clearSessions(writer: Transaction): void {
  const names = new Set(
    writer.keys(under(prefixes.sessions)).map((key) => key.split('/')[1] ?? ''),
  );
  removeAll(writer, under(prefixes.checkpoints));
  removeAll(writer, under(prefixes.artifactDeadlines));
  for (const session of names) {
    const row = writer.summaries.edit(scopes.session(session)).session;
    if (row) Object.assign(row, { historyLength: 0, historyBytes: 0 });
    if (row?.idleSince !== undefined) dropSession(writer, session);
  }
}

export function readSession(reader: KeyReader, session: string): SessionRow | undefined {
  return readSummary(reader, scopes.session(session)).session;
}

export function readCheckpoint(reader: KeyReader, id: SessionId): Checkpoint {
  const session = sessionName(id);
  const { hasCheckpoint, historyBytes = 0 } = readSession(reader, session) ?? {};
  return { state: (hasCheckpoint && read(reader, keys.sessionState(session))) || {}, historyBytes };
}

export function readHistory(reader: KeyReader, id: SessionId, last = Infinity): Json[] {
  const session = sessionName(id);
  const length = readSession(reader, session)?.historyLength ?? 0;
  const first = Math.max(0, length - last);
  return Array.from({ length: length - first }, (_, offset) =>
    mustRead(reader, keys.historyItem(session, first + offset)),
  );
}
