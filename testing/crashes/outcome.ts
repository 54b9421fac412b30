/** What came of one run of a scenario, and how that differs from another. */
import { inspect, isDeepStrictEqual } from 'node:util';
import { stringify } from 'safe-stable-stringify';
import { withoutCallbackTokens } from '../../machines/callback-token.js';
import { type Json, TASK_STATES, textOf } from '../../machines/protocol/a2a.js';
import { messageOf, quote } from '../../machines/protocol/errors.js';
import { isObject } from '../../runtime/json.js';
import type { Store } from '../../storage/store.js';
import { isReport, reportOn, type TaskReport } from '../task-report.js';

export const IGNORABLE = ['output', 'session'] as const;
export type Ignorable = (typeof IGNORABLE)[number];

export type ScenarioEnd = { returned: unknown } | { thrown: unknown };

export interface Outcome {
  end: ScenarioEnd;
  /** By what they are called, such as `the task "A-17"`. */
  tasks: Map<string, TaskReport>;
  /** All that is compared, by what it is called. It is a copy, since the next run resets the fakes. */
  facts: Map<string, Json | undefined>;
}

const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/gi;
const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z/g;

function plain(value: unknown, ignored: readonly Ignorable[]): unknown {
  // Not its steps, whose attempts any crash may add to.
  if (isReport(value)) {
    const { state, status, text, data, session } = value;
    return {
      state,
      ...(!ignored.includes('output') && { status, text, data }),
      ...(!ignored.includes('session') && { session }),
    };
  }
  if (value instanceof Map || value instanceof Set) return [...value];
  return value instanceof Error ? value.message : value;
}

/** As JSON, without what is new in each run. Ids are numbered, so two keys still differ from one. */
function comparable(value: unknown, ignored: readonly Ignorable[] = []): Json | undefined {
  const json = stringify(value, (_key, part: unknown) => plain(part, ignored));
  if (json === undefined) return undefined;
  const ids = [...new Set(json.match(UUID))];
  const steady = withoutCallbackTokens(json)
    .replace(UUID, (id) => `<id ${ids.indexOf(id) + 1}>`)
    .replace(TIME, '<time>');
  return JSON.parse(steady) as Json;
}

/** By their first messages, since a crash may change the order in which tasks are taken in. */
async function tasksIn(store: Store): Promise<Outcome['tasks']> {
  const states = TASK_STATES;
  const limit = await store.tasks.count({ states });
  const records = await store.tasks.list({ states, order: 'oldest', limit });
  const tasks: Outcome['tasks'] = new Map();
  for (const id of records.map(({ taskId }) => taskId).sort()) {
    const report = await reportOn(store, id);
    const text = comparable(textOf(report.task.history?.[0]?.parts ?? [])) as string;
    let name = `the task ${quote(text)}`;
    for (let count = 2; tasks.has(name); count++) name = `the task ${quote(text)} (#${count})`;
    tasks.set(name, report);
  }
  return tasks;
}

export async function outcomeOf(
  store: Store,
  end: ScenarioEnd,
  ignored: readonly Ignorable[],
): Promise<Outcome> {
  const tasks = await tasksIn(store);
  const facts: [string, unknown][] = [["The scenario's result", 'returned' in end && end.returned]];
  for (const [name, { state, status, task, session }] of tasks) {
    facts.push([`The state of ${name}`, state]);
    if (!ignored.includes('output')) {
      const parts = (task.artifacts ?? []).flatMap((artifact) => artifact.parts);
      const output = parts.map((part) => part.text ?? part.data ?? part);
      facts.push([`The status of ${name}`, status], [`The output of ${name}`, output]);
    }
    if (!ignored.includes('session')) facts.push([`The session of ${name}`, session]);
  }
  return {
    end,
    tasks,
    facts: new Map(facts.map(([name, fact]) => [name, comparable(fact, ignored)])),
  };
}

function shown(value: unknown): string {
  if (value === undefined) return 'missing';
  const limits = { depth: 4, maxArrayLength: 12, maxStringLength: 300 };
  return inspect(value, { ...limits, breakLength: Infinity, compact: true });
}

/** Goes down to the parts that differ. A list whose length differs says the most as a whole. */
function* mismatches(found: unknown, usual: unknown, path = ''): Generator<string> {
  if (isDeepStrictEqual(found, usual)) return;
  if (isObject(found) && isObject(usual)) {
    for (const key of Object.keys({ ...usual, ...found })) {
      yield* mismatches(found[key], usual[key], path ? `${path}.${key}` : key);
    }
  } else if (Array.isArray(found) && Array.isArray(usual) && found.length === usual.length) {
    for (const [at, item] of found.entries()) {
      yield* mismatches(item, usual[at], found.length > 1 ? `${path}[${at}]` : path);
    }
  } else {
    yield `${path && `, at ${path},`} is ${shown(found)} instead of ${shown(usual)}.`;
  }
}

/** A sentence for each difference from the run without a crash. */
export function differences(found: Outcome, usual: Outcome): string[] {
  // The tasks of a scenario that broke off differ in ways that say nothing.
  if ('thrown' in found.end) return [`The scenario threw: ${messageOf(found.end.thrown).trim()}`];
  const names = new Set([...usual.facts.keys(), ...found.facts.keys()]);
  return [...names].flatMap((name) =>
    Array.from(mismatches(found.facts.get(name), usual.facts.get(name)), (rest) => name + rest),
  );
}

export interface Doubt {
  step: string;
  /** The task that failed for it, if one did. */
  failed?: string;
}

/** The steps that a restart cut off, and that may not run again. */
export function doubtsIn({ tasks }: Outcome): Doubt[] {
  return [...tasks].flatMap(([name, task]) =>
    task.steps
      .filter(({ state, cutOffBy }) => state === 'in_doubt' && cutOffBy !== 'timeout')
      .map(({ name: step }) => ({ step, failed: task.state === 'failed' ? name : undefined })),
  );
}
