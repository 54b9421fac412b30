import { Agent } from 'undici';
import { type Notifier, ReceiverGone } from '../../runtime/push/notifier.js';
import type { StreamEvent } from '../../runtime/operations/streaming.js';
import type { WebhookTarget } from '../../storage/records.js';
import { legacyEvent } from '../bindings/legacy/responses.js';
import { fromDns, fromSystem } from './names.js';
import { isAllowed, lookupBy, objectionTo, publicOnly } from './targets.js';

const TIMEOUT_MS = 15_000;

/** Posts events to webhooks. It follows no redirect and uses no proxy. */
export class HttpNotifier implements Notifier {
  readonly #allowed: readonly string[];
  readonly #toAllowed = new Agent({ connect: { lookup: lookupBy(fromSystem()) } });
  readonly #toPublic: Agent;

  constructor(allowed: readonly string[] = [], resolve = fromDns(TIMEOUT_MS)) {
    this.#allowed = allowed;
    this.#toPublic = new Agent({ connect: { lookup: publicOnly(resolve) } });
  }

  objectionTo(url: string): string | undefined {
    return objectionTo(url, this.#allowed);
  }

  async notify(target: WebhookTarget, event: StreamEvent, signal: AbortSignal): Promise<void> {
    // Checked again: the webhook may be from a run of the server that allowed more.
    const objection = this.objectionTo(target.url);
    if (objection) throw new Error(`its URL ${objection}`);
    // Inside `AbortSignal.any`, an `AbortSignal.timeout` can be garbage-collected and never fire.
    const late = new AbortController();
    const giveUp = (): void => late.abort(new Error(`it gave no answer in ${TIMEOUT_MS / 1000} s`));
    const timer = setTimeout(giveUp, TIMEOUT_MS);
    try {
      await this.#post(target, event, AbortSignal.any([signal, late.signal]));
    } finally {
      clearTimeout(timer);
    }
  }

  async close(): Promise<void> {
    await Promise.all([this.#toAllowed.destroy(), this.#toPublic.destroy()]);
  }

  async #post(target: WebhookTarget, event: StreamEvent, signal: AbortSignal): Promise<void> {
    const url = new URL(target.url);
    const { scheme, credentials } = target.authentication ?? {};
    const agent = isAllowed(url, this.#allowed) ? this.#toAllowed : this.#toPublic;
    const answer = await agent.request({
      origin: url.origin,
      path: url.pathname + url.search,
      method: 'POST',
      headers: {
        'Content-Type': target.dialect ? 'application/json' : 'application/a2a+json',
        'Troupe-Event-Id': String(event.id),
        'X-A2A-Notification-Token': target.token,
        Authorization: credentials && `${scheme} ${credentials}`,
      },
      body: JSON.stringify(target.dialect ? legacyEvent(event.response) : event.response),
      signal,
    });
    await answer.body.dump();
    if (answer.statusCode === 410) throw new ReceiverGone('it answered HTTP 410');
    if (answer.statusCode >= 300) throw new Error(`it answered HTTP ${answer.statusCode}`);
  }
}
