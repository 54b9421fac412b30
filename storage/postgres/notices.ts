import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { Connections } from './connections.js';
import { Sql, sql } from './sql.js';

/** What one replica tells the others. Sessions go by their names. */
export type Notice =
  | [kind: 'changed', taskId: string]
  | [kind: 'joined' | 'mail', session: string]
  | [kind: 'delivered', letterId: string]
  | [kind: 'rehooked', taskId: string, webhookId: string]
  /** A session has no owner. */
  | [kind: 'vacant']
  /** A replica has come or gone. */
  | [kind: 'roster'];

/** A `NOTIFY` carries under 8,000. */
const MOST_BYTES = 7800;
const RECONNECT_MS = 500;

/**
 * `LISTEN` and `NOTIFY`. A notice only saves the wait for the next poll, so one may be lost. It is
 * sent after its commit and not in it, where it would make the commits of all replicas take turns.
 */
export class Notices {
  readonly #pool: Connections;
  readonly #listener: Connections;
  readonly #channel: string;
  readonly #sender = randomUUID();
  readonly #closed = new AbortController();
  /** As JSON. */
  readonly #unsent = new Set<string>();
  #sending?: Promise<void>;

  constructor(pool: Connections, listener: Connections) {
    this.#pool = pool;
    this.#listener = listener;
    this.#channel = pool.address.schema;
  }

  /** `onGap` is called when notices may have been missed, as the connection ends and begins. */
  async listen(onNotice: (notice: Notice) => void, onGap: () => void): Promise<void> {
    const { signal } = this.#closed;
    while (!signal.aborted) {
      await this.#listener
        .use(async (query, client) => {
          client.on('notification', ({ payload = '' }) => this.#read(payload).forEach(onNotice));
          await query(new Sql([`LISTEN "${this.#channel}"`]));
          onGap();
          await once(client, 'end', { signal });
        })
        .catch(() => signal.aborted || onGap());
      await sleep(RECONNECT_MS, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  send(notices: Notice[]): void {
    for (const notice of notices) this.#unsent.add(JSON.stringify(notice));
    if (this.#unsent.size > 0) this.#sending ??= this.#sendAll();
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#sending;
  }

  /** Another program may use the channel too. */
  #read(payload: string): Notice[] {
    const [, sender, notices] = /^troupe ([\w-]{36}) (\[.*\])$/s.exec(payload) ?? [];
    return notices && sender !== this.#sender ? (JSON.parse(notices) as Notice[]) : [];
  }

  async #sendAll(): Promise<void> {
    await setImmediate();
    while (this.#unsent.size > 0) {
      const payloads = this.#takePayloads();
      await this.#pool
        .query(
          sql`SELECT pg_notify(${this.#channel}, text) FROM unnest(${payloads}::text[]) AS text`,
        )
        .catch(() => {});
    }
    this.#sending = undefined;
  }

  #takePayloads(): string[] {
    const groups: string[][] = [];
    let bytes = Infinity;
    for (const notice of this.#unsent) {
      const size = Buffer.byteLength(notice) + 1;
      if (bytes + size > MOST_BYTES) [bytes] = [0, groups.push([])];
      groups.at(-1)?.push(notice);
      bytes += size;
    }
    this.#unsent.clear();
    return groups.map((group) => `troupe ${this.#sender} [${group.join(',')}]`);
  }
}
