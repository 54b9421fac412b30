import { AsyncLocalStorage } from 'node:async_hooks';
import type { Json } from '../../../machines/protocol/a2a.js';
import type { ArtifactInput, Turn } from '../../agent.js';
import { copyJson } from '../../json.js';
import type { AfterJson, StepContext, StepOptions } from '../../steps/contract.js';

/** Something that a local child does to its own conversation, which no replay would restore. */
export type Deed = ['write', string] | ['artifact', ArtifactInput] | ['remember', Json[]];

/** Records with each of a child's steps what it did inside it, and does that when the step ends. */
export class ChildSteps {
  static readonly #current = new AsyncLocalStorage<{ of: ChildSteps; deeds?: Deed[] }>();
  readonly #parent: Turn;
  readonly #apply: (deed: Deed) => void;

  constructor(parent: Turn, apply: (deed: Deed) => void) {
    this.#parent = parent;
    this.#apply = apply;
  }

  do(deed: Deed): void {
    const current = ChildSteps.#current.getStore();
    if (current?.of === this && current.deeds) current.deeds.push(deed);
    else this.#apply(deed);
  }

  step<T>(
    name: string,
    fn: (context: StepContext) => T,
    options?: StepOptions,
  ): Promise<AfterJson<Awaited<T>>> {
    const withDeeds = async (context: StepContext): Promise<object> => {
      const current: { of: ChildSteps; deeds?: Deed[] } = { of: this, deeds: [] };
      const value = await ChildSteps.#current.run(current, fn, context);
      const { deeds } = current;
      current.deeds = undefined; // what the step leaves running is the child's own code
      return { value: value === undefined ? value : copyJson(value, 'its result'), deeds };
    };
    return this.#parent.step(name, withDeeds, options).then((recorded) => {
      const { value, deeds } = recorded as { value: AfterJson<Awaited<T>>; deeds: Deed[] };
      for (const deed of deeds) this.#apply(deed);
      return value;
    });
  }
}
