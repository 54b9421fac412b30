import { and, assign, emit, enqueueActions, setup } from 'xstate';

export interface SessionContext {
  /** Raised each time that a server takes the session over. Its commits name it. */
  epoch: number;
  /** The task whose turn holds the session. */
  holder: string | null;
  /** The tasks that wait, first in first. */
  queue: string[];
}

/** A session as it is stored. `stopping` and `stuck` tell of a live agent, and end with it. */
export interface SessionSnapshot extends SessionContext {
  state: 'idle' | 'waiting' | 'running';
}

export function sessionSnapshot(context: SessionContext): SessionSnapshot {
  if (context.holder !== null) return { state: 'running', ...context };
  return { state: context.queue.length > 0 ? 'waiting' : 'idle', ...context };
}

export type SessionChartEvent =
  /** Each task that the session was restored with has been told of the interruption. */
  | { type: 'recovered' }
  | { type: 'enqueue'; taskId: string }
  | { type: 'slotGranted' }
  /** The task paused or finished, and its last commit has settled. Its agent may still run. */
  | { type: 'ended'; taskId: string; stillRunning: boolean }
  /** The agent of a task that has already ended has now returned or thrown. */
  | { type: 'returned' };

export type SessionEffect =
  | { type: 'requestSlot' }
  /** Gives the slot back, or the place in the line for one. */
  | { type: 'releaseSlot' }
  | { type: 'startTask'; taskId: string }
  | { type: 'failTask'; taskId: string; stuckTaskId: string };

/** How long an agent that was told to stop may keep its slot. */
export const STOP_GRACE_MS = 5000;

/**
 * One conversation of one principal: its turns run one at a time, in the order they came.
 * Only the head of the queue asks for a slot, so a busy conversation never starves the others.
 */
export const sessionChart = setup({
  types: {} as {
    context: SessionContext;
    input: SessionSnapshot | undefined;
    events: SessionChartEvent;
    emitted: SessionEffect;
  },
  guards: {
    hasQueue: ({ context }) => context.queue.length > 0,
    isEmpty: ({ context }) => context.queue.length === 0,
    isHolder: ({ context, event }) => event.type === 'ended' && event.taskId === context.holder,
    isStillRunning: ({ event }) => event.type === 'ended' && event.stillRunning,
    isLastInQueue: ({ context, event }) =>
      event.type === 'ended' && context.queue.every((taskId) => taskId === event.taskId),
  },
  delays: { stopGrace: STOP_GRACE_MS },
  actions: {
    joinQueue: assign({
      queue: ({ context, event }) =>
        event.type === 'enqueue' ? [...context.queue, event.taskId] : context.queue,
    }),
    leaveQueue: assign({
      queue: ({ context, event }) =>
        context.queue.filter((taskId) => event.type !== 'ended' || taskId !== event.taskId),
    }),
    requestSlot: emit({ type: 'requestSlot' }),
    releaseSlot: emit({ type: 'releaseSlot' }),
    startHead: enqueueActions(
      ({
        context: {
          queue: [head, ...queue],
        },
        enqueue,
      }) => {
        if (head === undefined) return;
        enqueue.assign({ holder: head, queue });
        enqueue.emit({ type: 'startTask', taskId: head });
      },
    ),
    failQueue: enqueueActions(({ context: { holder, queue }, enqueue }) => {
      if (holder === null) return;
      for (const taskId of queue) enqueue.emit({ type: 'failTask', taskId, stuckTaskId: holder });
      enqueue.assign({ queue: [] });
    }),
    clearHolder: assign({ holder: null }),
  },
}).createMachine({
  id: 'session',
  // The agent of a stored holder is gone. If its task goes on, it is first in line.
  context: ({ input }) => ({
    epoch: input?.epoch ?? 0,
    holder: null,
    queue: [...(input?.holder ? [input.holder] : []), ...(input?.queue ?? [])],
  }),
  initial: 'restored',
  on: { enqueue: { actions: 'joinQueue' }, ended: { actions: 'leaveQueue' } },
  states: {
    restored: { always: { guard: 'isEmpty', target: 'idle' }, on: { recovered: 'idle' } },
    idle: { always: { guard: 'hasQueue', target: 'waiting' } },
    waiting: {
      entry: 'requestSlot',
      on: {
        slotGranted: 'running',
        ended: { guard: 'isLastInQueue', actions: ['leaveQueue', 'releaseSlot'], target: 'idle' },
      },
    },
    running: {
      entry: 'startHead',
      on: {
        ended: [
          { guard: and(['isHolder', 'isStillRunning']), target: 'stopping' },
          { guard: 'isHolder', actions: ['releaseSlot', 'clearHolder'], target: 'idle' },
        ],
      },
    },
    stopping: {
      after: { stopGrace: { actions: 'releaseSlot', target: 'stuck' } },
      on: { returned: { actions: ['releaseSlot', 'clearHolder'], target: 'idle' } },
    },
    // Runs never overlap, so while an agent ignores its signal the session can only refuse work.
    stuck: {
      entry: 'failQueue',
      on: {
        enqueue: { actions: ['joinQueue', 'failQueue'] },
        returned: { actions: 'clearHolder', target: 'idle' },
      },
    },
  },
});
