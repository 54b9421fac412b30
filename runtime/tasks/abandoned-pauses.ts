import type { Services } from '../services/services.js';

/** Tells the agent of the pauses that will get no answer, so that it can release what they hold. */
export class AbandonedPauses {
  readonly #services: Services;
  readonly #releasing = new Set<Promise<void>>();

  constructor(services: Services) {
    this.#services = services;
  }

  /** Resolves once the memo is read, and so safe from retention. Nobody waits for the agent. */
  async tell(taskId: string): Promise<void> {
    const { agent, store, log, secrets } = this.#services;
    if (!agent.abandon) return;
    const carry = store.carry(taskId);
    const releasing = carry
      .then(async (saved) => {
        if (saved?.memo !== undefined) await agent.abandon?.(saved.memo);
      })
      .catch((error: unknown) => {
        log.error({ taskId, stack: secrets.stackOf(error) }, "the agent's abandon() failed");
      })
      .finally(() => this.#releasing.delete(releasing));
    this.#releasing.add(releasing);
    await Promise.allSettled([carry]);
  }

  async settled(): Promise<void> {
    await Promise.all(this.#releasing);
  }
}
