import { A2AConfigError } from '../machines/protocol/errors.js';
import type { Binding } from './binding.js';
import type { Store, StoreReader } from './store.js';

/** The version of everything that is stored: files, keys, tables, rows and chart states. */
export const FORMAT = 2;

export interface Manifest {
  format: number;
  binding: Binding;
}

export interface ReadOnlyStore extends StoreReader {
  close(): Promise<void>;
}

/**
 * Where a store lives: a state directory or a database. It is claimed in two steps. Getting one
 * checks it and writes nothing, so a start that fails later leaves no trace.
 */
export interface Home {
  /** Such as `state directory ./state`. */
  readonly name: string;
  /** What it is bound to; nothing if it has never been opened. */
  readonly binding: Binding | undefined;

  /** The agents of a set that have their homes under this one's name. */
  members(): Promise<string[]> | string[];

  /** Changes nothing, not even an earlier format. */
  read(): Promise<ReadOnlyStore>;

  /** Creates or migrates what it must, and binds a new home. Closing the store releases the home. */
  open(binding: Binding): Promise<Store>;

  /**
   * Begins the check that getting this home put off, if it put one off. When that rejects with
   * `StoreDamaged`, the open store is away for good.
   */
  finishChecking?(): Promise<void> | undefined;

  /** Replaces the binding of a home that is open. */
  bind(binding: Binding): Promise<void> | void;

  /** The time by which its servers decide, if that is not their own machine's. */
  readonly now?: () => number;

  /** The room that it takes on disk. */
  bytes(): Promise<number> | number;

  release(): Promise<void> | void;
}

/** The schema of one agent of a set. Two underscores tell it from a neighbour such as `troupe_test`. */
export function memberSchema(schema: string, name: string): string {
  return `${schema}__${name.toLowerCase().replaceAll('-', '_')}`;
}

export function differentAgent(name: string, changes: string[], advice: string): A2AConfigError {
  return new A2AConfigError(
    `${name} belongs to a different agent: ${changes.join('; ')}. ${advice}`,
  );
}

export function newerFormat(name: string, format: number): A2AConfigError {
  return new A2AConfigError(
    `${name} has format ${format}, and this version of Troupe ` +
      `reads up to format ${FORMAT}; upgrade a2a-troupe`,
  );
}
