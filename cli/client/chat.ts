import { createInterface } from 'node:readline';
import { isTerminal, stateName } from '../../machines/protocol/a2a.js';
import { lastWordOf } from '../../transport/client/outcome.js';
import { UsageError } from '../exit.js';
import { INTERRUPTED } from './failure.js';
import { ACCEPT_FLAGS, ANSWER_FLAGS, CONTEXT_FLAGS, readClientFlags } from './flags.js';
import { outcomeOf, printResponse, responseOf, type Waiting } from './following.js';
import { LiveText } from './live-text.js';
import { nextCommand } from './next-command.js';
import { noWords, type Run } from './run.js';

/** One message a line, all in one context. A line after a question answers it. */
export async function chat(run: Run): Promise<number> {
  noWords(run);
  const { remote, screen } = run;
  const terminal = process.stdin.isTTY === true;
  if (terminal && !process.stdout.isTTY) {
    throw new UsageError(
      'chat prompts only on a terminal; pipe its messages in, or use troupe send',
    );
  }
  const { ticketRun, ...ids } = readClientFlags({ ...CONTEXT_FLAGS, ...ANSWER_FLAGS }, run.argv);
  const lineage = ticketRun === undefined ? undefined : { ticketRunId: ticketRun };
  const options = run.callOptions();
  const accepted = readClientFlags(ACCEPT_FLAGS, run.argv);
  const asked = { ...options, ...accepted, lineage, waitThrough: 'approvals' } as const;
  const { name } = await remote.getCard(options);
  if (terminal) screen.tell(`Talking to ${name}. Ctrl-D ends the chat.`);

  const conversation = remote.conversation(ids);
  const output = terminal ? process.stdout : undefined;
  const lines = createInterface({ input: process.stdin, output, terminal, signal: options.signal });
  // At a prompt, Ctrl-C is a key and not a signal.
  lines.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
  let isOpen = terminal;
  lines.on('close', () => (isOpen = false));
  try {
    if (isOpen) lines.prompt();
    for await (const line of lines) {
      const text = line.replace(/^\ufeff/, '');
      if (text.trim() !== '') {
        const live = terminal ? new LiveText(screen, { bare: true }) : undefined;
        const sending: Waiting = (onEvent) => conversation.send(text, { ...asked, onEvent });
        const outcome = responseOf(await outcomeOf(run, sending, live));
        if ('task' in outcome) live?.showUnlessShown(lastWordOf(outcome.task));
        const state = 'task' in outcome ? outcome.task.status.state : 'TASK_STATE_COMPLETED';
        if (!terminal) printResponse(run, outcome);
        else if (isTerminal(state) && state !== 'TASK_STATE_COMPLETED')
          screen.tell(`(${stateName(state)})`);
      }
      if (isOpen) lines.prompt();
    }
  } finally {
    lines.close();
    const known = Object.entries({
      'context-id': conversation.contextId,
      'task-id': conversation.taskId,
      'question-id': conversation.questionId,
      'ticket-run': ticketRun,
    });
    const flags = known.flatMap(([flag, value]) => (value === undefined ? [] : { flag, value }));
    if (conversation.contextId)
      screen.tell(`\nTo carry on this chat:\n  ${nextCommand('chat', flags)}`);
  }
  return options.signal.aborted ? INTERRUPTED : 0;
}
