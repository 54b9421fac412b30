import { DEFAULT_NAME } from '../../transport/card/card.js';
import { openConsole } from '../../transport/console/listener.js';
import { Actors } from '../../transport/console/inspector/actors.js';
import type { Values } from '../../runtime/option-kinds.js';
import type { ServiceSet } from '../../transport/server/service-set.js';
import type { CONSOLE_OPTIONS } from './console-options.js';

/** `--inspect`. Make it before the agent's file runs, so that it sees every client actor. */
export class LiveConsole {
  readonly actors = new Actors();
  readonly #options: Values<typeof CONSOLE_OPTIONS>;

  constructor(options: Values<typeof CONSOLE_OPTIONS>) {
    this.#options = options;
  }

  /** Takes a set that has not started, so that a port in use is found before recovery. */
  async open(set: ServiceSet): Promise<string> {
    const { port, statelyUrl } = this.#options;
    const names = set.services.flatMap(({ name }) => name ?? []);
    const subjects = set.services.map((service) => ({
      name: service.name ?? service.agent.name ?? DEFAULT_NAME,
      set: names,
      store: () => service.operator().store,
      live: { service, actors: this.actors, statelyUrl },
    }));
    try {
      return await openConsole(subjects, port);
    } catch (error) {
      await set.abandon();
      throw error;
    }
  }
}
