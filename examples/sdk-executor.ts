/**
 * A table-booking agent as it would be written for `@a2a-js/sdk`. Only the last line is Troupe's.
 * Ask for a table; it asks for how many, and the question outlasts a restart.
 *
 * troupe serve examples/sdk-executor.ts --state-dir .troupe/bookings --allow-unauthenticated
 */
import { randomUUID } from 'node:crypto';
import { AgentCard, Artifact, Task, TaskState, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import {
  AgentEvent,
  type AgentExecutor,
  type ExecutionEventBus,
  type RequestContext,
} from '@a2a-js/sdk/server';
import { fromExecutor } from 'a2a-troupe';

export class BookingExecutor implements AgentExecutor {
  async execute(request: RequestContext, bus: ExecutionEventBus): Promise<void> {
    const { taskId, contextId, userMessage } = request;
    const report = (state: TaskState, text: string): void => {
      const message = { messageId: randomUUID(), role: 'ROLE_AGENT', parts: [{ text }] };
      const update = { taskId, contextId, status: { state, message } };
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(update)));
    };
    const status = { state: TaskState.TASK_STATE_SUBMITTED };
    bus.publish(AgentEvent.task(request.task ?? Task.fromJSON({ id: taskId, contextId, status })));

    const content = userMessage.parts[0]?.content;
    const guests = content?.$case === 'text' ? /\d+/.exec(content.value)?.[0] : undefined;
    if (!guests) return report(TaskState.TASK_STATE_INPUT_REQUIRED, 'For how many?');

    report(TaskState.TASK_STATE_WORKING, 'Looking for a table');
    const parts = [{ text: `A table for ${guests}` }];
    const artifact = Artifact.fromJSON({ artifactId: 'booking', parts });
    const chunk = { append: false, lastChunk: true, metadata: undefined };
    bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, ...chunk }));
    report(TaskState.TASK_STATE_COMPLETED, 'Booked');
  }

  /** A booking is over before it could be canceled. */
  async cancelTask(): Promise<void> {}
}

export const card = AgentCard.fromJSON({
  name: 'Bookings',
  description: 'Books a table',
  version: '2.1.0',
  capabilities: { streaming: true },
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [{ id: 'book', name: 'Book', description: 'Books a table', examples: ['A table for 4'] }],
});

export default fromExecutor(new BookingExecutor(), card);
