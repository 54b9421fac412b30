import type { Message } from '../../../machines/protocol/a2a.js';
import { act, explain } from './api.js';
import { h } from './dom.js';
import { go } from './place.js';

export interface Purpose {
  label: string;
  hint: string;
  to: Pick<Message, 'taskId' | 'contextId'>;
}

/** The box in which the operator writes. It keeps a draft for each task or context. */
export class Composer {
  readonly #label = h('label', { for: 'message' });
  readonly #text = h('textarea', { id: 'message', rows: 1, required: true });
  readonly #hint = h('span', { class: 'quiet' });
  readonly #button = h('button', { class: 'primary', title: 'Ctrl+Enter' }, 'Send');
  readonly #problem = h('p', { class: 'problem', role: 'alert' });
  readonly element = h(
    'form',
    { class: 'composer', hidden: true },
    h('p', {}, this.#label, this.#hint),
    this.#text,
    this.#button,
    this.#problem,
  );
  /** A draft's id lasts until it is edited, so sending it again after a lost answer runs nothing twice. */
  readonly #drafts = new Map<string, { text: string; messageId: string }>();
  #to: Purpose['to'] = {};

  constructor() {
    this.element.addEventListener('submit', (event) => {
      event.preventDefault();
      void this.#send();
    });
    this.#text.addEventListener('input', () => {
      const messageId = `console-${crypto.randomUUID()}`;
      this.#drafts.set(JSON.stringify(this.#to), { text: this.#text.value, messageId });
    });
    this.#text.addEventListener('keydown', ({ key, ctrlKey, metaKey }) => {
      if (key === 'Enter' && (ctrlKey || metaKey)) this.#button.click();
    });
  }

  offer(purpose: Purpose | undefined): void {
    this.element.hidden = !purpose;
    if (!purpose) return;
    this.#label.textContent = purpose.label;
    this.#hint.textContent = purpose.hint;
    if (JSON.stringify(purpose.to) === JSON.stringify(this.#to)) return;
    this.#to = purpose.to;
    this.#restoreDraft();
  }

  focus(): void {
    this.#text.focus();
  }

  #restoreDraft(): void {
    this.#text.value = this.#drafts.get(JSON.stringify(this.#to))?.text ?? '';
    this.#problem.textContent = '';
  }

  async #send(): Promise<void> {
    const key = JSON.stringify(this.#to);
    const draft = this.#drafts.get(key);
    if (!draft) return;
    const { text, messageId } = draft;
    const message: Message = { ...this.#to, messageId, role: 'ROLE_USER', parts: [{ text }] };
    this.#button.disabled = true;
    try {
      const { taskId } = await act('send', { message });
      if (this.#drafts.get(key) === draft) this.#drafts.delete(key);
      this.#restoreDraft();
      go({ task: taskId });
    } catch (error) {
      this.#problem.textContent = `Sending failed: ${explain(error)}`;
    } finally {
      this.#button.disabled = false;
    }
  }
}
