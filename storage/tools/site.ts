/** All that the operator's commands need of a kind of store, beyond `StoreReader`. */
import { A2AConfigError, TroupeError } from '../../machines/protocol/errors.js';
import type { NumberedEvent } from '../../machines/task-log.js';
import type { Binding } from '../binding.js';
import { concerning, insist, type OnDamage } from '../damage.js';
import type { Manifest, ReadOnlyStore } from '../home.js';
import type { TaskRecord } from '../records.js';
import { StoreDamaged, type StoreReader } from '../store.js';
import type { CallbackEntry, Entry, ReceiptEntry, SessionHead } from './entries.js';
import type { StateInfo } from './info.js';

export interface Source {
  /** Lends one state of the store, whatever servers do meanwhile. It changes nothing. */
  read<T>(onDamage: OnDamage, work: (reading: Reading) => Promise<T>): Promise<T>;
}

export interface Load {
  binding: Binding;
  /** In the order of an export. */
  batches: AsyncIterable<Entry[]>;
  /** Sees the result before anyone else can, and may refuse it by throwing. */
  approve: (result: Source) => Promise<void>;
}

/** A state directory or a database, seen from outside. Servers may be running on it. */
export interface Site extends Source {
  readonly name: string;

  describe(): Promise<StateInfo>;

  /** Each read sees the latest commit. */
  follow(): Promise<ReadOnlyStore>;

  /** All or nothing, even in a crash. Refuses a store that holds anything, or has a server. */
  fill(load: Load): Promise<void>;
}

/** The one failure of `fill` after which the store may be full. */
export class OutcomeUnknown extends TroupeError {}

/** It lists things without the indexes, which may be what is damaged. */
export abstract class Reading {
  abstract readonly manifest: Manifest;
  abstract readonly store: StoreReader;
  /** A directory's data file counts these. */
  readonly extent?: { commit: number; records: number };
  readonly onDamage: OnDamage;

  constructor(onDamage: OnDamage) {
    this.onDamage = onDamage;
  }

  /** In today's format. */
  abstract tasks(): AsyncIterable<TaskRecord>;

  abstract callbacks(): AsyncIterable<CallbackEntry>;

  abstract sessions(): AsyncIterable<SessionHead>;

  /** With those that are gone. */
  abstract artifactIds(session: SessionHead): Promise<string[]>;

  abstract receipts(): AsyncIterable<ReceiptEntry>;

  /** Looks for damage to the file, if the file is ours to look after. */
  checkFile(): void {}

  /** Holds what the store derives from the records, such as indexes and counts, against them. */
  abstract checkIndexes(): Promise<void>;

  /** The room that the store takes now. A server cannot reuse any while this reading lasts. */
  abstract bytes(): Promise<number> | number;

  /** Does `work`, and says of any damage that it meets what it concerns. */
  async about<T>(subject: string, work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof StoreDamaged)) throw error;
      this.onDamage(concerning(subject, error));
      return undefined;
    }
  }

  async log({ taskId, lastEvent }: TaskRecord): Promise<NumberedEvent[]> {
    const log = (await this.store.tasks.events(taskId, { after: 0, through: lastEvent })) ?? [];
    insist(log.length === lastEvent, `${log.length} of its ${lastEvent} events are stored`);
    return log;
  }
}

/** A store that a server has made, and that nobody has used, is empty. */
export async function checkEmpty(name: string, reading: Reading): Promise<void> {
  const kinds = {
    tasks: reading.tasks(),
    sessions: reading.sessions(),
    receipts: reading.receipts(),
    usage: await reading.store.usage.list({}),
  };
  for (const [kind, items] of Object.entries(kinds)) {
    for await (const _ of items) {
      throw new A2AConfigError(
        `${name} already holds ${kind}; nothing is ever overwritten, so name a new directory or schema`,
      );
    }
  }
}
