/** Which part of a session's history the model is sent. The history itself is never changed. */
import type { ModelMessage } from 'ai';
import type { Turn } from '../../../agent.js';
import type { Speaker } from '../model-reply.js';
import { NO_ANSWER, withoutBlanks, withoutSignedThinking } from '../providers/messages.js';
import type { HistoryWindow, Summary } from '../transcript.js';
import { endOf, type Exchange, exchangesOf, fitting } from './exchanges.js';

/** What a task leaves for the next in the session's state, so that no refusal is met twice. */
interface KeptWindow extends Omit<HistoryWindow, 'end'> {
  fittedTo: string;
}

const STATE_KEY = 'troupe:history';

const keptBy = ({ state }: Turn) => state[STATE_KEY] as KeptWindow | undefined;

const fitOf = ({ model, profile }: Speaker): string =>
  `${model.name} ${profile.maxHistoryTokens ?? 'unlimited'}`;

/** With only the newest of its exchanges that fit in so many tokens. */
export function narrowed(
  window: HistoryWindow,
  exchanges: Exchange[],
  tokens: number,
): HistoryWindow {
  const start = fitting(exchanges.toReversed(), tokens).at(-1)?.start ?? window.end;
  return { ...window, start };
}

/** For a task that is beginning. */
export async function openWindow(turn: Turn, speaker: Speaker): Promise<HistoryWindow> {
  const { history, maxHistoryTokens, summarizeHistory } = speaker.profile;
  const all = history ? await exchangesOf(turn) : [];
  const last = all.at(-1);
  if (!last) return { start: 0, end: 0, thinkingStart: 0 };

  const kept = keptBy(turn);
  const start = kept?.fittedTo === fitOf(speaker) ? kept.start : 0;
  const widest = { start, end: endOf(last), thinkingStart: kept?.thinkingStart ?? 0 };
  const within = all.filter((exchange) => exchange.start >= start);
  const window: HistoryWindow = maxHistoryTokens
    ? narrowed(widest, within, maxHistoryTokens)
    : widest;
  if (window.start !== (kept?.start ?? 0)) window.thinkingStart = window.end;
  if (summarizeHistory && window.start > 0 && kept?.summary) window.summary = kept.summary;
  return window;
}

/** For a task that is completing. */
export function keepWindow(
  turn: Turn,
  speaker: Speaker,
  { end: _end, ...window }: HistoryWindow,
): void {
  const [kept, fittedTo] = [keptBy(turn), fitOf(speaker)];
  // Other tasks may have moved it on while this one was paused.
  if (kept?.fittedTo === fittedTo && kept.start > window.start) return;
  if (kept || window.start > 0 || window.thinkingStart > 0) {
    turn.state[STATE_KEY] = { ...window, fittedTo } satisfies KeptWindow;
  }
}

/** All that the model is sent: the summary, the exchanges in the window, and the task's own messages. */
export function messagesFor(
  { start, end, thinkingStart, summary }: HistoryWindow,
  exchanges: Exchange[],
  own: ModelMessage[],
): ModelMessage[] {
  // Earlier releases stored blank output, so it is taken out here too.
  const sendable = (exchange: Exchange): ModelMessage[] => {
    const cut = Math.max(0, thinkingStart - exchange.start);
    const stale = withoutSignedThinking(exchange.messages.slice(0, cut));
    return withoutBlanks([...stale, ...exchange.messages.slice(cut)]);
  };
  const earlier = exchanges
    .filter((exchange) => exchange.start >= start)
    .map(sendable)
    .flatMap((said) => (said.at(-1)?.role === 'assistant' ? said : [...said, NO_ANSWER]));
  return [
    ...(summary ? recapOf(summary) : []),
    ...earlier,
    ...sendable({ start: end, messages: own }),
  ];
}

/** Not among the instructions: it is made of what callers and tools said, and has no more authority. */
function recapOf({ text }: Summary): ModelMessage[] {
  return [
    { role: 'user', content: `A summary of the earlier part of our conversation:\n\n${text}` },
    { role: 'assistant', content: 'Noted.' },
  ];
}
