/** The commands that carry on where this one stops, ready to paste. */
import type { WaitThrough } from '../../machines/client-view.js';
import { shellWord, TROUPE } from '../../storage/shell.js';
import { agentFromVariable, carriedTokens, type Token, tokensOf } from './flags.js';

function flagText({ flag, value }: Token): string {
  const name = flag === 'agent-card' ? '-a' : `--${flag}`;
  if (value === undefined) return name;
  return value.startsWith('-') ? `--${flag}=${shellWord(value)}` : `${name} ${shellWord(value)}`;
}

export function nextCommand(name: string, own: Token[], word?: string): string {
  const last = word === undefined ? [] : [...(word.startsWith('-') ? ['--'] : []), shellWord(word)];
  return [TROUPE, name, ...[...carriedTokens(), ...own].map(flagText), ...last].join(' ');
}

const outcomeTokens = (): Token[] =>
  tokensOf().filter(({ flag }) => ['schema', 'check', 'stream', 'save'].includes(flag));

export function watchCommand(taskId: string, waitThrough?: WaitThrough): string {
  const flag = 'wait-through';
  const value = waitThrough ?? tokensOf().find((token) => token.flag === flag)?.value;
  return nextCommand(
    'task subscribe',
    [...outcomeTokens(), ...(value ? [{ flag, value }] : [])],
    taskId,
  );
}

export const answerCommand = (taskId: string, questionId?: string): string =>
  nextCommand(
    'send',
    [
      ...outcomeTokens(),
      ...tokensOf().filter(({ flag }) => flag === 'accept'),
      { flag: 'task-id', value: taskId },
      ...(questionId ? [{ flag: 'question-id', value: questionId }] : []),
    ],
    'YOUR ANSWER',
  );

/** This command again, as the same message. */
export function resendCommand(messageId: string): string {
  const words = process.argv.slice(2).map(shellWord);
  const hasId = tokensOf().some(({ flag }) => flag === 'message-id');
  const added = [
    ...agentFromVariable(),
    ...(hasId ? [] : [{ flag: 'message-id', value: messageId }]),
  ];
  const end = words.includes('--') ? words.indexOf('--') : words.length;
  words.splice(end, 0, ...added.map(flagText));
  return [TROUPE, ...words].join(' ');
}
