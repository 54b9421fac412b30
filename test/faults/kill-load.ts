import { propertyOf } from '../../machines/protocol/errors.js';
import { deferred } from '../../runtime/deferred.js';
import { message, type rpcClient, stateOf } from '../support/rpc.js';

export type Client = ReturnType<typeof rpcClient>;

export interface Errand {
  name: string;
  caller: string;
  message: any;
  way: 'blocking' | 'immediate' | 'streaming' | 'canceled';
  /** Each task that the caller was shown, and each stream event. */
  shown: any[];
  heard: any[];
}

/** What a load draws from: the agent's kinds of work, and the ways to ask for it. */
interface Mix {
  kinds: readonly string[];
  ways: readonly Errand['way'][];
  /** Of the errands' names, which are their message ids too. */
  prefix: string;
}

/** What a dead server looks like to `fetch`. Any other error is the server's own, and a failure. */
export const isCutOff = (error: unknown) =>
  error instanceof TypeError && propertyOf(error, 'cause') !== undefined;

/** Clients that work as fast as they can, and write down all that they are told. */
export class Load {
  readonly #pick: <T>(choices: readonly T[]) => T;
  readonly #mix: Mix;
  readonly #paused: { caller: string; taskId: string }[] = [];
  #errands = 0;

  constructor(pick: <T>(choices: readonly T[]) => T, mix: Mix) {
    this.#pick = pick;
    this.#mix = mix;
  }

  /** `underWay` resolves after so many errands; `ended` once the server has gone. */
  start(clients: [caller: string, client: Client][], contexts: string[], enough: number) {
    const errands: Errand[] = [];
    const underWay = deferred();
    let finished = 0;
    const work = async ([caller, client]: [string, Client]) => {
      try {
        for (;;) {
          const errand = this.#next(caller, contexts);
          errands.push(errand);
          await this.#run(client, errand);
          if (++finished === enough) underWay.resolve();
        }
      } catch (error) {
        if (!isCutOff(error)) throw error;
      }
    };
    const ended = Promise.all(clients.map(work)).then(() => errands);
    return { underWay: Promise.race([underWay.promise, ended]), ended };
  }

  #next(caller: string, contexts: string[]): Errand {
    const { kinds, ways, prefix } = this.#mix;
    const name = `${prefix}${++this.#errands}`;
    const waiting = this.#paused.findIndex((task) => task.caller === caller);
    const follows = waiting >= 0 && this.#pick([true, false, false, false, false]);
    const fields = follows
      ? { taskId: this.#paused.splice(waiting, 1)[0]!.taskId }
      : { contextId: this.#pick(contexts) };
    const sent = message(`${name} ${this.#pick(kinds)}`, { messageId: name, ...fields });
    return { name, caller, message: sent, way: this.#pick(ways), shown: [], heard: [] };
  }

  async #run(client: Client, { caller, message, way, shown, heard }: Errand) {
    if (way === 'streaming') {
      const stream = await client.events('SendStreamingMessage', { message });
      for (let event = await stream.next(); event; event = await stream.next()) {
        if (event.error) throw new Error(JSON.stringify(event.error));
        if (event.result.task) shown.push(event.result.task);
        else heard.push(event);
      }
      return;
    }
    const configuration = { returnImmediately: way !== 'blocking' };
    const { task } = await client.result('SendMessage', { message, configuration });
    shown.push(task);
    if (way === 'canceled') {
      const { result, reason } = await client.call('CancelTask', { id: task.id });
      if (result) shown.push(result);
      else if (reason !== 'TASK_NOT_CANCELABLE') throw new Error(`CancelTask: ${reason}`);
    } else if (stateOf(task) === 'input_required') {
      this.#paused.push({ caller, taskId: task.id });
    }
  }
}
