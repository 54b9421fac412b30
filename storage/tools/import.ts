import { messageOf, TroupeError } from '../../machines/protocol/errors.js';
import { inBatches } from './batches.js';
import type { Entry, LogEntry } from './entries.js';
import { readExport } from './export-file.js';
import { newTokens } from './secrets.js';
import { OutcomeUnknown, type Site, type Source } from './site.js';
import { verify } from './verify.js';

export interface ImportOptions {
  /** Go on although a task would miss the secrets that the export left out. */
  withoutSecrets: boolean;
  signal?: AbortSignal;
}

export interface Imported {
  tasks: number;
  sessions: number;
  receipts: number;
  /** What the export had left out. */
  withheld: { webhooks: number; stepResults: number };
}

function noteWithheld({ record, withheld }: LogEntry, all: Imported, mayLose: boolean): void {
  if (!withheld) return;
  if (withheld.isNeeded && !mayLose) {
    const what = withheld.webhooks > 0 ? 'a webhook' : 'a step whose result may hold a secret';
    throw new TroupeError(
      `task ${record.taskId} has ${what}, which the export left out; ` +
        'export again with --with-secrets, or add --without-secrets to do without',
    );
  }
  all.withheld.webhooks += withheld.webhooks;
  all.withheld.stepResults += withheld.stepResults;
}

/** Fills an empty store with an export, and verifies the result before anyone can see it. */
export async function importState(
  site: Site,
  bytes: AsyncIterable<Uint8Array>,
  { withoutSecrets, signal }: ImportOptions,
): Promise<Imported> {
  const withheld = { webhooks: 0, stepResults: 0 };
  const imported: Imported = { tasks: 0, sessions: 0, receipts: 0, withheld };

  async function approve(result: Source): Promise<void> {
    const { checked, problems } = await verify(result);
    signal?.throwIfAborted();
    if (!checked || problems.length > 0) {
      throw new TroupeError(
        `the export's records disagree (${problems[0]}); run troupe state verify on its source`,
      );
    }
    const { tasks, sessions, receipts } = checked;
    Object.assign(imported, { tasks, sessions, receipts });
  }

  try {
    const { first, entries } = await readExport(bytes);
    const restore = first.hasSecrets ? (entry: Entry) => [entry] : newTokens();
    async function* batches(): AsyncIterable<Entry[]> {
      for await (const batch of inBatches(entries, ({ length }) => length)) {
        yield batch.flatMap(({ entry }) => {
          if (entry.type === 'log') noteWithheld(entry, imported, withoutSecrets);
          return restore(entry);
        });
      }
    }
    await site.fill({ binding: first.binding, batches: batches(), approve });
    return imported;
  } catch (error) {
    const cause: unknown = signal?.aborted ? signal.reason : error;
    if (cause instanceof OutcomeUnknown) throw cause;
    throw new TroupeError(`nothing was imported: ${messageOf(cause)}`, { cause });
  }
}
