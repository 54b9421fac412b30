import type * as Prometheus from 'prom-client';
import { stateName, TASK_STATES } from '../../machines/protocol/a2a.js';
import type { Usage } from '../../runtime/agent.js';
import { snakeCase } from '../../runtime/json.js';
import type { Operator } from '../../runtime/operator.js';
import { TOKEN_KINDS } from '../../storage/usage.js';
import type { Home } from '../../storage/home.js';
import type { Store } from '../../storage/store.js';

/** One agent, as the metrics see it. */
export interface Measured {
  /** Its name in a set. */
  name?: string;
  operator: Operator;
  news: Store['news'];
  home?: Home;
}

type Labels = { agent?: string };

export const labelsOf = ({ name }: Measured): Labels => (name ? { agent: name } : {});

export interface Instruments {
  registry: Prometheus.Registry;
  turns: Prometheus.Histogram;
  steps: Prometheus.Histogram;
  commits: Prometheus.Histogram;
  storageErrors: Prometheus.Counter;
  sessionsForgotten: Prometheus.Counter;
  countTokens: (labels: Labels, usage: Usage) => void;
  /** Starts an agent's series at 0, or an alert on their rate would miss the first event. */
  introduce: (labels: Labels) => void;
}

function addGauges(
  { Gauge }: typeof Prometheus,
  registry: Prometheus.Registry,
  agents: Measured[],
): void {
  const gauge = (
    name: string,
    help: string,
    read: (operator: Operator, home?: Home) => number | Promise<number>,
  ): void =>
    registry.registerMetric(
      new Gauge({
        name,
        help,
        labelNames: ['agent'],
        registers: [],
        async collect(): Promise<void> {
          for (const agent of agents)
            this.set(labelsOf(agent), await read(agent.operator, agent.home));
        },
      }),
    );

  registry.registerMetric(
    new Gauge({
      name: 'troupe_tasks',
      help: 'Stored tasks, by state',
      labelNames: ['agent', 'state'],
      registers: [],
      async collect(): Promise<void> {
        for (const agent of agents) {
          for (const state of TASK_STATES) {
            const count = await agent.operator.store.tasks.count({ states: [state] });
            this.set({ ...labelsOf(agent), state: stateName(state) }, count);
          }
        }
      },
    }),
  );
  gauge('troupe_sessions', 'Stored sessions', ({ store }) => store.sessions.count());
  gauge('troupe_queue_depth', 'Turns that wait for their session or for a slot', (operator) =>
    operator.activity().sessions.reduce((depth, { queue }) => depth + queue.length, 0),
  );
  gauge('troupe_slots', 'Turns that may run at once', (operator) => operator.activity().slots.size);
  gauge('troupe_slots_in_use', 'Turns that run now', (operator) => operator.activity().slots.inUse);
  gauge('troupe_open_streams', 'Open streams', (operator) => operator.activity().openStreams);
  gauge(
    'troupe_storage_bytes',
    'The size of the data file or the tables; 0 in memory',
    (_, home) => (home ? home.bytes() : 0),
  );
}

/** No label names a principal or a task, since every authenticated caller may read these. */
export function instrumentsOf(library: typeof Prometheus, agents: Measured[]): Instruments {
  const { Counter, Histogram, Registry } = library;
  const registry = new Registry();
  const registers = [registry];
  const counter = (name: string, help: string, ...labels: string[]): Prometheus.Counter =>
    new Counter({ name, help, labelNames: ['agent', ...labels], registers });
  const histogram = (name: string, help: string, buckets: number[]): Prometheus.Histogram =>
    new Histogram({ name, help, buckets, labelNames: ['agent'], registers });

  addGauges(library, registry, agents);
  const tokens = counter(
    'troupe_tokens_total',
    'Tokens used. cached_input and cache_write are part of input, and reasoning of output',
    'model',
    'kind',
  );
  const histograms = {
    turns: histogram(
      'troupe_turn_seconds',
      "How long the agent's run took",
      [0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 3600, 21_600],
    ),
    steps: histogram(
      'troupe_step_seconds',
      'How long an attempt at a step took',
      [0.001, 0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 3600],
    ),
    commits: histogram(
      'troupe_commit_seconds',
      'How long a commit took to be synced',
      [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5],
    ),
  };
  const counters = {
    storageErrors: counter('troupe_storage_errors_total', 'Commits that failed'),
    sessionsForgotten: counter(
      'troupe_sessions_forgotten_total',
      'Sessions with state or history that retention dropped',
    ),
  };
  return {
    registry,
    ...histograms,
    ...counters,
    countTokens(labels, usage) {
      for (const field of TOKEN_KINDS) {
        const kind = snakeCase(field.replace(/Tokens$/, ''));
        tokens.inc({ ...labels, model: usage.model, kind }, usage[field] ?? 0);
      }
    },
    introduce(labels) {
      for (const one of Object.values(histograms)) one.zero(labels);
      for (const one of Object.values(counters)) one.inc(labels, 0);
    },
  };
}
