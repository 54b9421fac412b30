import { type CheckpointTuple, emptyCheckpoint, MemorySaver } from '@langchain/langgraph';
import type { Json, JsonObject } from '../../../machines/protocol/a2a.js';

const namespaceOf = ({ config }: CheckpointTuple): string =>
  String(config.configurable?.checkpoint_ns ?? '');

/**
 * The checkpointer of one turn. It is filled from the session or from a pause, and whatever is to
 * outlast the turn is taken out of it as JSON, so that it commits with the task or not at all.
 */
export class Thread {
  readonly saver = new MemorySaver();
  readonly id: string;

  constructor(id: string) {
    this.id = id;
  }

  /** In LangGraph's own encoding, which keeps messages, maps, sets and bytes. */
  async encode(value: unknown): Promise<Json> {
    const [, bytes] = await this.saver.serde.dumpsTyped(value);
    return JSON.parse(new TextDecoder().decode(bytes)) as Json;
  }

  /** Begins with a graph at rest that holds these values. No reducer sees them a second time. */
  async begin(values: JsonObject): Promise<void> {
    const checkpoint = {
      ...emptyCheckpoint(),
      channel_values: await this.#decode<Record<string, unknown>>(values),
      channel_versions: Object.fromEntries(Object.keys(values).map((channel) => [channel, 1])),
    };
    const metadata = { source: 'loop', step: 0, parents: {} } as const;
    await this.saver.put({ configurable: { thread_id: this.id } }, checkpoint, metadata);
  }

  /** Every checkpoint, those of subgraphs too, with the writes of the nodes that have finished. */
  async save(): Promise<Json> {
    return this.encode(await this.#checkpoints());
  }

  /** The latest checkpoint of each subgraph that was compiled with `checkpointer: true`. */
  async saveSubgraphs(): Promise<Json> {
    const oldestFirst = (await this.#checkpoints()).toReversed();
    const latest = new Map(oldestFirst.map((tuple) => [namespaceOf(tuple), tuple]));
    // The root's namespace is empty, and that of a single call has the call's id after a colon.
    const lasting = [...latest.values()].filter((tuple) => /^[^:]+$/.test(namespaceOf(tuple)));
    return this.encode(lasting.map((tuple) => ({ ...tuple, parentConfig: undefined })));
  }

  async load(saved: Json): Promise<void> {
    for (const tuple of await this.#decode<Required<CheckpointTuple>[]>(saved)) {
      const configurable = {
        thread_id: this.id,
        checkpoint_ns: namespaceOf(tuple),
        checkpoint_id: tuple.parentConfig?.configurable?.checkpoint_id as unknown,
      };
      const config = await this.saver.put({ configurable }, tuple.checkpoint, tuple.metadata);
      for (const task of new Set(tuple.pendingWrites.map(([task]) => task))) {
        const writes = tuple.pendingWrites.flatMap(([writer, ...write]) =>
          writer === task ? [write] : [],
        );
        await this.saver.putWrites(config, writes, task);
      }
    }
  }

  async #checkpoints(): Promise<CheckpointTuple[]> {
    const tuples: CheckpointTuple[] = [];
    for await (const tuple of this.saver.list({})) tuples.push(tuple);
    return tuples;
  }

  #decode<T>(encoded: Json): Promise<T> {
    return this.saver.serde.loadsTyped('json', JSON.stringify(encoded)) as Promise<T>;
  }
}
