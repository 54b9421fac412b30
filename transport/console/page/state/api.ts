import type { NumberedEvent } from '../../../../machines/task-log.js';
import type {
  Approvals,
  Listing,
  Overview,
  Sessions,
  StepRow,
  Steps,
  TaskView,
  Usage,
} from '../../views.js';

interface Reads {
  overview: Overview;
  tasks: Listing;
  task: TaskView;
  id: { taskId: string };
  log: NumberedEvent[];
  steps: Steps;
  step: StepRow;
  sessions: Sessions;
  approvals: Approvals;
  usage: Usage;
  principals: string[];
}

const PATIENCE_MS = 10_000;

/** The server answered, and the answer was no. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const inTheUrl = new URLSearchParams(location.search);

/** Of a set. It is not in the fragment: all that a page holds is one agent's, so another is loaded anew. */
export const chosenAgent = inTheUrl.get('agent');

export function urlOf(path: string, query: Record<string, string> = {}): string {
  const token = inTheUrl.get('token') ?? '';
  const chosen = chosenAgent === null ? undefined : { agent: chosenAgent };
  return `${path}?${new URLSearchParams({ ...chosen, ...query, token })}`;
}

async function ask(url: string, how?: RequestInit): Promise<Response> {
  const response = await fetch(url, how);
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

export async function read<Name extends keyof Reads>(
  name: Name,
  query?: Record<string, string>,
  until?: AbortSignal,
): Promise<Reads[Name]> {
  const signal = AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(until ? [until] : [])]);
  return (await ask(urlOf(`api/${name}`, query), { signal })).json();
}

/** A session's artifact can be large, so this has no time limit. */
export async function download(artifact: { task: string; id: string }): Promise<Blob> {
  return (await ask(urlOf('api/artifact', artifact))).blob();
}

export async function act(
  name: 'send' | 'cancel' | 'retry',
  request: object,
): Promise<{ taskId: string }> {
  const headers = { 'Content-Type': 'application/json' };
  const [body, signal] = [JSON.stringify(request), AbortSignal.timeout(PATIENCE_MS)];
  return (await ask(urlOf(`api/${name}`), { method: 'POST', headers, body, signal })).json();
}

export function explain(error: unknown): string {
  return error instanceof Refusal ? error.message : 'the server did not answer';
}
