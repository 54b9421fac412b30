/**
 * The fields of a `turn` that are made on demand, because most turns ask for none of them. They are
 * its own, so that `{ ...turn }` keeps them, but their getters are shared: V8 holds an object's own
 * getters in its old generation, where they would keep each whole task from an early collection.
 */
import type { Turn } from '../agent.js';
import type { TurnDraft } from './turn-draft.js';

type CostlyFields = Pick<Turn, 'signal' | 'lineage' | 'sessionArtifacts'>;
export type CheapFields = Omit<Turn, keyof CostlyFields>;

const SOURCES = Symbol('sources');

interface Sources {
  abort: AbortController;
  draft: TurnDraft;
}

function getter(make: (sources: Sources) => unknown): PropertyDescriptor {
  return {
    enumerable: true,
    configurable: true,
    get(this: { [SOURCES]: Sources }) {
      return make(this[SOURCES]);
    },
  };
}

const GETTERS: Record<keyof CostlyFields, PropertyDescriptor> = {
  signal: getter(({ abort }) => abort.signal),
  lineage: getter(({ draft }) => structuredClone(draft.lineage)),
  sessionArtifacts: getter(({ draft }) => draft.session.artifacts),
};

export function withCostlyFields(
  turn: CheapFields,
  abort: AbortController,
  draft: TurnDraft,
): Turn {
  Object.defineProperty(turn, SOURCES, { value: { abort, draft } satisfies Sources });
  return Object.defineProperties(turn, GETTERS) as Turn;
}
