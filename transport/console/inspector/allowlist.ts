/** All that may reach Stately's page. Each event is built anew, so a new field stays here. */
import type { StatelyInspectionEvent, StatelySnapshotEvent } from '@statelyai/inspect';
import type { AnyEventObject } from 'xstate';
import { propertyOf } from '../../../machines/protocol/errors.js';

/** A context id is not among them: callers choose those, and may put anything in one. */
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

const TASK_ID_FIELDS = ['taskId', 'holder', 'queue'];

/** Another server chooses its own task ids, so an id leaves only if it has no room for words. */
function holdsOnlyIds(value: unknown): boolean {
  return value === null || [value].flat().every((id) => typeof id === 'string' && UUID.test(id));
}

function idsAndCounters(fields: unknown): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(fields ?? {}).filter(([name, value]) =>
      TASK_ID_FIELDS.includes(name) ? holdsOnlyIds(value) : typeof value === 'number',
    ),
  );
}

function allowedEvent(event: AnyEventObject): AnyEventObject {
  return { ...idsAndCounters(event), type: event.type };
}

function allowedSnapshot(snapshot: unknown): StatelySnapshotEvent['snapshot'] {
  const allowed = {
    status: propertyOf(snapshot, 'status'),
    value: propertyOf(snapshot, 'value'),
    context: idsAndCounters(propertyOf(snapshot, 'context')),
  };
  // XState's type asks for `output` and `error`, which hold results and messages.
  return allowed as unknown as StatelySnapshotEvent['snapshot'];
}

export function allowed(full: StatelyInspectionEvent, id: string): StatelyInspectionEvent {
  const { sessionId, rootId = sessionId, createdAt, _version } = full;
  const base = { id, rootId, sessionId, createdAt, _version };
  switch (full.type) {
    case '@xstate.actor': {
      const { type, name, parentId, definition, snapshot } = full;
      return { ...base, type, name, parentId, definition, snapshot: allowedSnapshot(snapshot) };
    }
    case '@xstate.event':
      return { ...base, type: full.type, sourceId: full.sourceId, event: allowedEvent(full.event) };
    case '@xstate.snapshot': {
      const { type, event, snapshot } = full;
      return { ...base, type, event: allowedEvent(event), snapshot: allowedSnapshot(snapshot) };
    }
  }
}
