import type { NumberedEvent } from '../../../machines/task-log.js';
import type { Listing, Overview, Sessions, Steps, TaskView } from '../views.js';

interface Reads {
  overview: Overview;
  tasks: Listing;
  task: TaskView;
  log: NumberedEvent[];
  steps: Steps;
  sessions: Sessions;
  principals: string[];
}

const PATIENCE_MS = 10_000;

/** The server answered, and the answer was no. */
export class Refusal extends Error {}

export function urlOf(path: string, query: Record<string, string> = {}): string {
  const token = new URLSearchParams(location.search).get('token') ?? '';
  return `${path}?${new URLSearchParams({ ...query, token })}`;
}

async function answerOf<T>(response: Response): Promise<T> {
  if (!response.ok) throw new Refusal(await response.text());
  return (await response.json()) as T;
}

export async function read<Name extends keyof Reads>(
  name: Name,
  query?: Record<string, string>,
): Promise<Reads[Name]> {
  return answerOf(
    await fetch(urlOf(`api/${name}`, query), { signal: AbortSignal.timeout(PATIENCE_MS) }),
  );
}

export async function act(name: 'send' | 'cancel', request: object): Promise<{ taskId: string }> {
  const headers = { 'Content-Type': 'application/json' };
  const body = JSON.stringify(request);
  return answerOf(await fetch(urlOf(`api/${name}`), { method: 'POST', headers, body }));
}

export function explain(error: unknown): string {
  return error instanceof Refusal ? error.message : 'the server did not answer';
}
