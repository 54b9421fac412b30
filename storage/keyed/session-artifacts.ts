/** A session artifact is a description, its payload in pieces, and at last a note of why it went. */
import {
  type KeyReader,
  type KeyWriter,
  mark,
  mustRead,
  read,
  removeAll,
  under,
  write,
} from './keyspace.js';
import { keys, prefixes } from './layout.js';
import {
  type ArtifactChanges,
  type ArtifactFate,
  deadlineOf,
  type StoredArtifact,
} from '../records.js';

/** One huge value would need as many free pages in a row. */
const PIECE_BYTES = 192 * 1024;

export function listArtifacts(reader: KeyReader, session: string): StoredArtifact[] {
  const found = Array.from(reader.keys(under(prefixes.artifacts(session))));
  return found.map((key) => mustRead<StoredArtifact>(reader, key));
}

export function readArtifact(
  reader: KeyReader,
  session: string,
  id: string,
): StoredArtifact | ArtifactFate | undefined {
  return read(reader, keys.artifact(session, id)) ?? read(reader, keys.artifactFate(session, id));
}

export function readPayload(reader: KeyReader, session: string, id: string): Buffer | undefined {
  const artifact = read(reader, keys.artifact(session, id));
  if (!artifact) return undefined;
  const pieces = Array.from({ length: Math.ceil(artifact.bytes / PIECE_BYTES) }, (_, index) =>
    Buffer.from(mustRead(reader, keys.payloadPiece(session, id, index)), 'base64'),
  );
  return Buffer.concat(pieces);
}

function deadlineKeys(session: string, artifact: StoredArtifact | undefined): string[] {
  if (!artifact || deadlineOf(artifact) === Infinity) return [];
  return [keys.artifactDeadline(deadlineOf(artifact), session, artifact.id)];
}

function removeArtifact(writer: KeyWriter, session: string, id: string, fate: ArtifactFate): void {
  const artifact = read(writer, keys.artifact(session, id));
  for (const deadline of deadlineKeys(session, artifact)) writer.remove(deadline);
  removeRows(writer, session, id, fate);
}

function removeRows(writer: KeyWriter, session: string, id: string, fate: ArtifactFate): void {
  writer.remove(keys.artifact(session, id));
  removeAll(writer, under(prefixes.payload(session, id)));
  write(writer, keys.artifactFate(session, id), fate);
}

export function changeArtifacts(
  writer: KeyWriter,
  session: string,
  changes: ArtifactChanges,
): void {
  for (const id of changes.released) removeArtifact(writer, session, id, 'released');
  for (const { artifact, payload } of changes.written) {
    const earlier = read(writer, keys.artifact(session, artifact.id));
    if (!earlier && !payload) continue; // it expired while the turn that used it ran
    for (const deadline of deadlineKeys(session, earlier)) writer.remove(deadline);
    for (const deadline of deadlineKeys(session, artifact)) mark(writer, deadline);
    write(writer, keys.artifact(session, artifact.id), artifact);
    for (let start = 0; payload && start < payload.length; start += PIECE_BYTES) {
      const key = keys.payloadPiece(session, artifact.id, start / PIECE_BYTES);
      write(writer, key, payload.toString('base64', start, start + PIECE_BYTES));
    }
  }
}

/** Removes those of one session whose time has come, and says whether any are left. */
export function expireInSession(writer: KeyWriter, session: string, now: number): boolean {
  const artifacts = listArtifacts(writer, session);
  const due = artifacts.filter((artifact) => deadlineOf(artifact) <= now);
  for (const { id } of due) removeArtifact(writer, session, id, 'expired');
  return due.length < artifacts.length;
}

/** Removes up to `limit` whose time has come, in any session, and says how many that was. */
export function expireAnywhere(writer: KeyWriter, now: number, limit: number): number {
  const range = {
    from: prefixes.artifactDeadlines,
    to: keys.artifactDeadline(now + 1, '', ''),
    limit,
  };
  const due = Array.from(writer.keys(range));
  for (const key of due) {
    const [session = '', id = ''] = key.split('/').slice(-2);
    writer.remove(key);
    removeRows(writer, session, id, 'expired');
  }
  return due.length;
}

/** Takes a session's artifacts out of the one index that is not under the session's own prefix. */
export function forgetDeadlines(writer: KeyWriter, session: string): void {
  for (const artifact of listArtifacts(writer, session)) {
    for (const deadline of deadlineKeys(session, artifact)) writer.remove(deadline);
  }
}
