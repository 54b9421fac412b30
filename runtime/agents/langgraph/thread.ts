import { type CheckpointTuple, emptyCheckpoint, MemorySaver } from '@langchain/langgraph';
import type { Json, JsonObject } from '../../../machines/protocol/a2a.js';

const namespaceOf = ({ config }: CheckpointTuple): string =>
  String(config.configurable?.checkpoint_ns ?? '');

/** A subgraph that is not compiled with `checkpointer: true` has a namespace for each call. */
const isOfOneCall = (tuple: CheckpointTuple): boolean => namespaceOf(tuple).includes(':');

/**
 * One graph's checkpoints, newest first, without what it can go on without. Only a `DeltaChannel`
 * is read from earlier ones.
 */
function neededOf([latest, ...earlier]: CheckpointTuple[]): CheckpointTuple[] {
  if (!latest) return [];
  const deltas = latest.metadata?.counters_since_delta_snapshot;
  if (!deltas) return [latest];
  const stripped = earlier.map(({ checkpoint, pendingWrites = [], ...rest }) => {
    const values = Object.entries(checkpoint.channel_values).filter(([name]) => name in deltas);
    return {
      ...rest,
      checkpoint: { ...checkpoint, channel_values: Object.fromEntries(values) },
      pendingWrites: pendingWrites.filter(([, channel]) => channel in deltas),
    };
  });
  return [latest, ...stripped];
}

/** Tells of the end of each superstep of the main graph. */
class Saver extends MemorySaver {
  readonly #onSuperstep: () => Promise<void> | undefined;
  readonly #writing: Promise<void>[] = [];

  constructor(onSuperstep: () => Promise<void> | undefined) {
    super();
    this.#onSuperstep = onSuperstep;
  }

  override putWrites(...args: Parameters<MemorySaver['putWrites']>): Promise<void> {
    const writing = super.putWrites(...args);
    this.#writing.push(writing);
    return writing;
  }

  override async put(...args: Parameters<MemorySaver['put']>): ReturnType<MemorySaver['put']> {
    const [{ configurable }, , { source }] = args;
    if (source === 'loop' && !configurable?.checkpoint_ns) {
      await Promise.all(this.#writing.splice(0));
      await this.#onSuperstep();
    }
    return super.put(...args);
  }

  /** Stores a checkpoint that no superstep has made. */
  putBack(...args: Parameters<MemorySaver['put']>): ReturnType<MemorySaver['put']> {
    return super.put(...args);
  }
}

/**
 * The checkpointer of one turn. It is filled from the session or from a pause, and whatever is to
 * outlast the turn is taken out of it as JSON, so that it commits with the task or not at all.
 */
export class Thread {
  /** Awaited when a superstep's writes are stored, and the checkpoint that follows is not yet. */
  onSuperstep?: () => Promise<void>;
  readonly saver = new Saver(() => this.onSuperstep?.());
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
    await this.saver.putBack({ configurable: { thread_id: this.id } }, checkpoint, metadata);
  }

  /** The checkpoints to go on from, those of subgraphs too, with the writes of finished nodes. */
  async save({ isBetweenSupersteps = false } = {}): Promise<Json> {
    const tuples = (await this.#checkpoints()).flatMap(neededOf);
    return this.encode(tuples.filter((tuple) => !(isBetweenSupersteps && isOfOneCall(tuple))));
  }

  /** The latest checkpoint of each subgraph that was compiled with `checkpointer: true`. */
  async saveSubgraphs(): Promise<Json> {
    const latest = (await this.#checkpoints()).flatMap((tuples) => tuples.slice(0, 1));
    const lasting = latest.filter((tuple) => namespaceOf(tuple) !== '' && !isOfOneCall(tuple));
    return this.encode(lasting.map((tuple) => ({ ...tuple, parentConfig: undefined })));
  }

  async replace(saved: Json): Promise<void> {
    await this.saver.deleteThread(this.id);
    await this.load(saved);
  }

  async load(saved: Json): Promise<void> {
    for (const tuple of await this.#decode<Required<CheckpointTuple>[]>(saved)) {
      const configurable = {
        thread_id: this.id,
        checkpoint_ns: namespaceOf(tuple),
        checkpoint_id: tuple.parentConfig?.configurable?.checkpoint_id as unknown,
      };
      const config = await this.saver.putBack({ configurable }, tuple.checkpoint, tuple.metadata);
      const tasks = new Set(tuple.pendingWrites.map(([task]) => task));
      for (const [place, task] of [...tasks].entries()) {
        const writes = tuple.pendingWrites.flatMap(([writer, ...write]) =>
          writer === task ? [write] : [],
        );
        // Writes are read in the order of their tasks' paths, which a tuple has only as its own order.
        await this.saver.putWrites(config, writes, task, String(place).padStart(10, '0'));
      }
    }
  }

  /** Those of each namespace, newest first. */
  async #checkpoints(): Promise<CheckpointTuple[][]> {
    const byNamespace = new Map<string, CheckpointTuple[]>();
    for await (const tuple of this.saver.list({})) {
      const namespace = namespaceOf(tuple);
      byNamespace.set(namespace, [...(byNamespace.get(namespace) ?? []), tuple]);
    }
    return [...byNamespace.values()];
  }

  #decode<T>(encoded: Json): Promise<T> {
    return this.saver.serde.loadsTyped('json', JSON.stringify(encoded)) as Promise<T>;
  }
}
