import { setTimeout } from 'node:timers/promises';
import {
  type AgentExecutor,
  DefaultExecutionEventBus,
  ExecutionEventQueue,
} from '@a2a-js/sdk/server';
import type { AgentExtension } from '../../../machines/protocol/agent-card.js';
import type { Turn } from '../../agent.js';
import { Relay } from './relay.js';
import { requestContextOf } from './request.js';

/** How long `execute` has to return once it has had its last word. */
const GRACE_MS = 1000;

/** Does work whose failure, thrown or rejected, is kept for later. */
async function settle(work: () => Promise<void>): Promise<{ error: unknown } | undefined> {
  try {
    await work();
    return undefined;
  } catch (error) {
    return { error };
  }
}

/** One call of `execute`, on an event bus of its own. */
export async function takeTurn(
  turn: Turn,
  executor: AgentExecutor,
  extensions: AgentExtension[],
): Promise<unknown> {
  const request = await requestContextOf(turn, extensions);
  turn.signal.throwIfAborted();
  const bus = new DefaultExecutionEventBus();
  const queue = new ExecutionEventQueue(bus);
  const relay = new Relay(turn);
  const cancel = (): void => void settle(() => executor.cancelTask(turn.taskId, bus));
  turn.signal.addEventListener('abort', cancel);

  const running = settle(() => executor.execute(request, bus)).finally(() => bus.finished());
  const returnsSoon = (): Promise<boolean> =>
    Promise.race([running.then(() => true), setTimeout(GRACE_MS, false, { ref: false })]);

  try {
    for await (const event of queue.events()) {
      await relay.pass(event);
      // A paused task holds no live code, so one that waits inside `execute` stays `working`.
      const wanted = event.kind === 'statusUpdate' && relay.awaitedAuthorization;
      if (wanted && !(await returnsSoon())) turn.progress(wanted);
    }
  } catch (error) {
    queue.stop();
    cancel();
    throw error;
  } finally {
    await returnsSoon();
    turn.signal.removeEventListener('abort', cancel);
    // The session's next task must not start beside a canceled run that is still going.
    if (turn.signal.aborted) await running;
  }
  const thrown = relay.isFinal ? undefined : await running;
  if (thrown) throw thrown.error;
  return relay.outcome();
}
