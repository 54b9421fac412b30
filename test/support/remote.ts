import { onTestFinished } from 'vitest';
import { type CallEvent, connect, type ConnectOptions } from '../../index.js';
import { SECRET } from './rpc.js';

/** A client with the test servers' credential and a quick poll. It is closed when the test ends. */
export function remoteAt(endpoint: string, options: Partial<ConnectOptions> = {}) {
  const auth = { scheme: 'bearer' as const, provider: () => SECRET };
  const remote = connect({ endpoint, auth, pollIntervalMs: 10, ...options });
  onTestFinished(() => remote.close());
  return remote;
}

/** What a promise rejects with. */
export const failureOf = (call: Promise<unknown>): Promise<any> =>
  call.then(
    (result) => Promise.reject(new Error(`it resolved with ${JSON.stringify(result)}`)),
    (error) => error,
  );

/** Keeps a call's events, and builds its text from them as a user interface would. */
export function screen() {
  const events: CallEvent[] = [];
  const artifacts = new Map<string, string>();
  const frames: string[] = [];
  const text = () => [...artifacts.values()].join('\n');
  function onEvent(event: CallEvent) {
    events.push(event);
    if (event.type !== 'artifact') return;
    const before = event.append ? artifacts.get(event.artifactId) : '';
    artifacts.set(event.artifactId, before + event.text);
    frames.push(text());
  }
  return { events, frames, text, onEvent };
}

/** An inspector that keeps the top-level states that the client's actors pass through. */
export function stateRecorder() {
  const states: string[] = [];
  function inspect(event: any) {
    const value = event.type === '@xstate.snapshot' && event.snapshot.value;
    if (!value) return;
    const state = typeof value === 'string' ? value : Object.keys(value)[0]!;
    if (states.at(-1) !== state) states.push(state);
  }
  return { states, inspect };
}
