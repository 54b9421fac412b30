import type { Json } from '../../../machines/protocol/a2a.js';
import { TroupeError } from '../../../machines/protocol/errors.js';

/**
 * Large values that a session keeps out of its state and history. They are private to their
 * principal and session, and whatever a turn stores or releases commits with that turn.
 *
 * A mistake that the asker can mend is a `SessionArtifactError`. A damaged payload fails the task,
 * whether or not the agent catches the error.
 */
export interface SessionArtifacts {
  /** Takes text, bytes or JSON. */
  readonly store: (
    value: unknown,
    about?: { name?: string; mediaType?: string },
  ) => Promise<ArtifactReference>;
  /** The whole value, as it was stored. */
  readonly load: (id: string) => Promise<Json | Uint8Array>;
  /** A bounded piece of it. */
  readonly read: (id: string, options?: ReadOptions) => Promise<ArtifactPiece>;
  /** The passages that best match these words, best first; five unless `limit` says otherwise. */
  readonly query: (id: string, words: string, options?: { limit?: number }) => Promise<Passage[]>;
  readonly release: (id: string) => Promise<void>;
  readonly list: () => Promise<ArtifactReference[]>;
}

export type ArtifactReference = {
  id: string;
  name?: string;
  mediaType: string;
  bytes: number;
  /** In ISO 8601. An idle limit may end it sooner. */
  expiresAt?: string;
};

/** Offsets and lengths count UTF-16 code units in text and JSON, and bytes in bytes. */
export interface ReadOptions {
  offset?: number;
  /** 8,000 by default, and at most 16,000. */
  length?: number;
  /** A JSON Pointer: read within the value that it names. */
  pointer?: string;
  /** Literal text: give the places where it occurs from `offset` on, in place of a piece. */
  search?: string;
}

export type ArtifactPiece = {
  /** One of these three is set. */
  text?: string;
  base64?: string;
  matches?: Passage[];
  offset: number;
  totalLength: number;
  /** Where to go on, if there is more. */
  nextOffset?: number;
};

export type Passage = { offset: number; text: string };

/** The artifact is unknown, released or expired, the request is wrong, or a quota is reached. */
export class SessionArtifactError extends TroupeError {}
