import { statSync } from 'node:fs';
import type * as Prometheus from 'prom-client';
import { stateName, TASK_STATES } from '../../machines/protocol/a2a.js';
import type { Usage } from '../../runtime/agent.js';
import { snakeCase } from '../../runtime/json.js';
import type { Operator } from '../../runtime/operator.js';
import { TOKEN_KINDS } from '../../storage/usage.js';

export interface Instruments {
  registry: Prometheus.Registry;
  turnSeconds: Prometheus.Histogram;
  stepSeconds: Prometheus.Histogram;
  commitSeconds: Prometheus.Histogram;
  storageErrors: Prometheus.Counter;
  countTokens: (usage: Usage) => void;
}

/** No label names a principal or a task, since every authenticated caller may read these. */
export function instrumentsOf(
  { Counter, Gauge, Histogram, Registry }: typeof Prometheus,
  operator: Operator,
  dataFile: string | undefined,
): Instruments {
  const registry = new Registry();
  const registers = [registry];
  const gauge = (
    name: string,
    help: string,
    read: () => number | Promise<number>,
  ): Prometheus.Gauge =>
    new Gauge({
      name,
      help,
      registers,
      async collect(): Promise<void> {
        this.set(await read());
      },
    });

  registry.registerMetric(
    new Gauge({
      name: 'troupe_tasks',
      help: 'Stored tasks, by state',
      labelNames: ['state'],
      registers: [],
      async collect(): Promise<void> {
        for (const state of TASK_STATES) {
          this.set(
            { state: stateName(state) },
            await operator.store.tasks.count({ states: [state] }),
          );
        }
      },
    }),
  );
  gauge('troupe_sessions', 'Stored sessions', () => operator.store.sessions.count());
  gauge('troupe_queue_depth', 'Turns that wait for their session or for a slot', () =>
    operator.activity().sessions.reduce((depth, { queue }) => depth + queue.length, 0),
  );
  gauge('troupe_slots', 'Turns that may run at once', () => operator.activity().slots.size);
  gauge('troupe_slots_in_use', 'Turns that run now', () => operator.activity().slots.inUse);
  gauge('troupe_open_streams', 'Open streams', () => operator.activity().openStreams);
  gauge('troupe_storage_bytes', 'The size of the database file; 0 in memory', () =>
    dataFile === undefined ? 0 : statSync(dataFile).size,
  );
  const tokens = new Counter({
    name: 'troupe_tokens_total',
    help: 'Tokens used. cached_input and cache_write are part of input, and reasoning of output',
    labelNames: ['model', 'kind'],
    registers,
  });
  return {
    registry,
    countTokens(usage) {
      for (const field of TOKEN_KINDS) {
        const kind = snakeCase(field.replace(/Tokens$/, ''));
        tokens.inc({ model: usage.model, kind }, usage[field] ?? 0);
      }
    },
    turnSeconds: new Histogram({
      name: 'troupe_turn_seconds',
      help: "How long the agent's run took",
      buckets: [0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 3600, 21_600],
      registers,
    }),
    stepSeconds: new Histogram({
      name: 'troupe_step_seconds',
      help: 'How long an attempt at a step took',
      buckets: [0.001, 0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 3600],
      registers,
    }),
    commitSeconds: new Histogram({
      name: 'troupe_commit_seconds',
      help: 'How long a commit took to be synced',
      buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5],
      registers,
    }),
    storageErrors: new Counter({
      name: 'troupe_storage_errors_total',
      help: 'Commits that failed',
      registers,
    }),
  };
}
