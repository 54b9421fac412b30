/**
 * The box in which the operator writes. It is one element whatever happens to the task, so that
 * news takes away neither the focus nor a word, and no keystroke meant for it becomes a shortcut.
 */
import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { isPaused, isTerminal, type Message } from '../../../../machines/protocol/a2a.js';
import { ANSWERS_URI } from '../../../../machines/protocol/extensions.js';
import { cutTo, wordsOf } from '../../excerpts.js';
import { OPERATOR } from '../../views.js';
import { act, explain } from '../state/api.js';
import { draftFor, type Question, setDraft } from '../state/drafts.js';
import { go, place } from '../state/place.js';
import type { OpenTask } from '../state/reading.js';
import { canAct, overview } from '../state/state.js';
import { spelledOut } from '../words.js';

const QUESTION_CHARS = 200;

interface Purpose {
  label: string;
  hint: string;
  /** Left out while there is nowhere to send to. */
  to?: Pick<Message, 'taskId' | 'contextId' | 'metadata'>;
}

function questionOf(task: OpenTask | undefined): Question | undefined {
  if (!task || !isPaused(task.state)) return undefined;
  const event = task.log.findLast((one) => 'status' in one.event)?.event;
  const message = event && 'status' in event ? event.status.message : undefined;
  if (!message) return undefined;
  const words = spelledOut(cutTo(QUESTION_CHARS, wordsOf(message.parts)));
  return { messageId: message.messageId, words };
}

function purposeOf(task: OpenTask | undefined, question: Question | undefined): Purpose {
  const hint = `Starts a task as ${OPERATOR}, who has no roles`;
  if (!place.value.task) return { label: 'Send a message', hint, to: {} };
  if (!task) return { label: 'Answer', hint: 'The task has not been read' };
  const { taskId, contextId, principal, state, wait } = task;
  if (wait?.for === 'caller' && wait.role !== undefined) {
    return { label: 'Answer', hint: `Only someone with the role ${wait.role} can answer` };
  }
  if (question || isPaused(state)) {
    const metadata = question && { [ANSWERS_URI]: { messageId: question.messageId } };
    return {
      label: 'Answer',
      hint: question ? `to “${question.words}”` : `for ${principal}`,
      to: { taskId, metadata },
    };
  }
  // Anyone else's conversation is not the operator's to add to.
  if (principal === OPERATOR)
    return { label: 'Send another in this context', hint, to: { contextId } };
  return {
    label: 'Answer',
    hint: isTerminal(state) ? 'This task has ended' : 'It can be sent once the agent asks',
  };
}

export function Composer({ task }: { task?: OpenTask }): VNode {
  const box = useRef<HTMLTextAreaElement>(null);
  const hasFocus = useSignal(false);
  const isSending = useSignal(false);
  const refused = useSignal<{ messageId: string; why: string } | undefined>(undefined);

  const { view, task: key } = place.value;
  const [draft, asked] = [draftFor(key), questionOf(task)];
  const { label, hint, to } = purposeOf(task, draft?.question ?? asked);
  const isOvertaken = task && draft && draft.question?.messageId !== asked?.messageId;
  // Whether a draft's question still stands is for the server to say. Words that were written
  // before any was asked are no answer at all.
  const isReady = to && draft?.text.trim() && (draft.question || !asked) && canAct.value;
  const extensions = overview.value?.live?.extensions ?? [];

  useLayoutEffect(() => {
    if (view === 'new') box.current?.focus();
  }, [view]);

  async function send(): Promise<void> {
    box.current?.focus();
    if (!draft || !isReady || isSending.value) return;
    const { text, messageId } = draft;
    const message: Message = { ...to, messageId, role: 'ROLE_USER', parts: [{ text }] };
    isSending.value = true;
    try {
      const { taskId } = await act('send', { message });
      // What was typed meanwhile is the start of the next message.
      const typed = draftFor(key)?.text ?? '';
      const rest = typed.startsWith(text) ? typed.slice(text.length) : typed;
      const isStillHere = place.value.task === key;
      setDraft(key, '', undefined);
      setDraft(isStillHere ? taskId : key, rest, undefined);
      if (isStillHere) go({ task: taskId }, taskId === key ? 'replaceState' : 'pushState');
    } catch (error) {
      refused.value = { messageId, why: explain(error) };
    } finally {
      isSending.value = false;
    }
  }

  return (
    <form
      class="composer"
      hidden={!to && !draft && !hasFocus.value}
      onSubmit={(event) => {
        event.preventDefault();
        void send();
      }}
    >
      <p class="purpose">
        <label for="message">{label}</label>
        <bdi class="quiet">{hint}</bdi>
      </p>
      <textarea
        ref={box}
        id="message"
        rows={1}
        value={draft?.text ?? ''}
        onInput={({ currentTarget }) =>
          setDraft(key, currentTarget.value, draft?.question ?? asked)
        }
        onKeyDown={({ key: pressed, ctrlKey, metaKey }) => {
          if (pressed === 'Enter' && (ctrlKey || metaKey)) void send();
        }}
        onFocus={() => (hasFocus.value = true)}
        // Another window taking the focus leaves this the element that the next key goes to.
        onBlur={() => (hasFocus.value = document.activeElement === box.current)}
      />
      <button class="primary" title="Ctrl+Enter" disabled={!isReady}>
        Send
      </button>
      {isOvertaken && !isSending.value && (
        <p class="overtaken">
          {asked
            ? 'Since you wrote this, the agent has asked: '
            : 'That question is no longer open. '}
          {asked && <bdi class="named">{asked.words} </bdi>}
          {asked && to && (
            <button type="button" class="tool" onClick={() => setDraft(key, draft.text, asked)}>
              Answer that instead
            </button>
          )}
        </p>
      )}
      {draft && refused.value?.messageId === draft.messageId && (
        <p class="problem" role="alert">
          Sending failed: {refused.value.why}
        </p>
      )}
      {to && extensions.length > 0 && (
        <p class="quiet">Sent with what the agent requires: {extensions.join(', ')}</p>
      )}
    </form>
  );
}
