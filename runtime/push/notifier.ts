import type { WebhookTarget } from '../../storage/records.js';
import type { StreamEvent } from '../operations/streaming.js';

/** The receiver has said that it will never take another event. */
export class ReceiverGone extends Error {}

/** The way to a webhook's receiver, which the transport supplies when push is on. */
export interface Notifier {
  /** Why this URL cannot be a webhook, if it cannot. It looks up no host. */
  objectionTo(url: string): string | undefined;

  /** Resolves once the receiver has accepted the event. A rejection's message may be logged. */
  notify(target: WebhookTarget, event: StreamEvent, signal: AbortSignal): Promise<void>;

  close(): Promise<void>;
}
