/** The commands that call an agent. They share their flags, so they share a file. */
import type { CommandModule } from 'yargs';
import type { OptionTable } from '../../runtime/option-kinds.js';
import type * as actions from '../client/actions.js';
import {
  ACCEPT_FLAGS,
  ANSWER_FLAGS,
  CARD_FLAGS,
  CONTEXT_FLAGS,
  declareClientFlags,
  HISTORY_FLAGS,
  LIST_FLAGS,
  OUTCOME_FLAGS,
  OUTPUT_FLAGS,
  PAGE_FLAGS,
  PART_FLAGS,
  REASON_FLAGS,
  RETRY_FLAGS,
  SAVE_FLAGS,
  START_FLAGS,
  STREAMING_FLAGS,
  WAIT_FLAGS,
} from '../client/flags.js';

function call(
  usage: string,
  describe: string,
  action: keyof typeof actions,
  ...flags: OptionTable[]
): CommandModule {
  const path = usage.match(/[a-z]+/g) ?? [];
  return {
    command: path.at(-1),
    describe,
    builder: (yargs) => declareClientFlags(yargs, `${usage} -a URL\n\n${describe}`, ...flags),
    async handler(argv) {
      const { runCall } = await import('../client/run.js');
      await runCall(argv, path.length, (await import('../client/actions.js'))[action]);
    },
  };
}

function group(name: string, describe: string, commands: CommandModule[]): CommandModule {
  return {
    command: name,
    describe,
    builder: (yargs) =>
      yargs
        .command(commands)
        .demandCommand(1, `name ${/^[aeiou]/.test(name) ? 'an' : 'a'} ${name} command`),
    handler() {},
  };
}

const STARTING = [OUTPUT_FLAGS, START_FLAGS, OUTCOME_FLAGS, SAVE_FLAGS];

export const callCommands = [
  call(
    'send [TEXT]',
    'Send a message to an agent, and wait for the outcome',
    'send',
    ...STARTING,
    ANSWER_FLAGS,
    PART_FLAGS,
  ),
  call(
    'chat',
    'Talk to an agent, one message a line',
    'chat',
    CONTEXT_FLAGS,
    ANSWER_FLAGS,
    ACCEPT_FLAGS,
    STREAMING_FLAGS,
  ),
  group('task', "Get, list, cancel, follow or retry an agent's tasks", [
    call(
      'task get ID',
      'Show a task as it stands',
      'getTask',
      OUTPUT_FLAGS,
      WAIT_FLAGS,
      HISTORY_FLAGS,
      SAVE_FLAGS,
      { check: OUTCOME_FLAGS.check },
    ),
    call('task list', 'List your tasks, newest first', 'listTasks', OUTPUT_FLAGS, LIST_FLAGS),
    call('task cancel ID', 'Cancel a task', 'cancelTask', OUTPUT_FLAGS),
    call(
      'task subscribe ID',
      'Wait for a task that was started earlier',
      'subscribeToTask',
      OUTPUT_FLAGS,
      WAIT_FLAGS,
      OUTCOME_FLAGS,
      SAVE_FLAGS,
    ),
    call(
      'task retry ID',
      "Start a new attempt from a task's input",
      'retryTask',
      ...STARTING,
      RETRY_FLAGS,
    ),
  ]),
  group('approvals', "List and answer what others' tasks ask of your roles", [
    call(
      'approvals list',
      'List the questions that wait for you, oldest first',
      'listApprovals',
      OUTPUT_FLAGS,
      PAGE_FLAGS,
    ),
    call('approvals approve ID', 'Say yes to one question', 'approve', OUTPUT_FLAGS, REASON_FLAGS),
    call('approvals deny ID', 'Say no to one question', 'deny', OUTPUT_FLAGS, REASON_FLAGS),
    call(
      'approvals answer ID [TEXT]',
      'Answer a question that wants more than a yes or a no',
      'answerApproval',
      OUTPUT_FLAGS,
      PART_FLAGS,
    ),
  ]),
  group('card', "Show an agent's card", [
    call('card get', 'Fetch and show an Agent Card', 'getCard', OUTPUT_FLAGS, CARD_FLAGS),
  ]),
];
