/** What it takes for a changed agent to have a state directory, at a start or in `rebind`. */
import { PAUSED_STATES } from '../../machines/protocol/a2a.js';
import { tasksLeftOver } from '../../runtime/tasks/left-over.js';
import { type Binding, bindingChanges } from '../../storage/binding.js';
import { openReadOnly } from '../../storage/lmdb/read-only.js';
import { differentAgent, type StateDirectory } from '../../storage/lmdb/state-directory.js';
import type { StoreReader } from '../../storage/store.js';
import type { Settings } from './settings.js';

export interface BindingChange {
  /** A phrase for each fact that changed. */
  changes: string[];
  /** With the queued, waiting and resumable ones, which are treated alike. */
  pausedTasks: number;
  /** The same, in words. */
  tasks: string;
  sessions: number;
  /** The adapter changed, and there are sessions that the old one wrote. */
  mustDropSessions: boolean;
}

/** The unfinished tasks that a changed agent must either carry on or fail. */
async function tasksToDecideOn(store: StoreReader): Promise<{ paused: number; others: number }> {
  let others = 0;
  for await (const page of tasksLeftOver(store)) others += page.length;
  return { paused: await store.tasks.count({ states: PAUSED_STATES }), others };
}

/** Changes nothing on disk. */
export async function changeOf(
  stateDir: string,
  old: Binding,
  binding: Binding,
): Promise<BindingChange> {
  // Not the server's way in, which would migrate a directory that may yet be refused.
  const store = await openReadOnly(stateDir);
  const [{ paused, others }, sessions] = await Promise.all([
    tasksToDecideOn(store),
    store.sessions.count(),
  ]).finally(() => store.close());
  const mustDropSessions = old.adapter !== binding.adapter && sessions > 0;
  const pausedTasks = paused + others;
  const tasks = `${pausedTasks} ${others > 0 ? 'paused, queued or resumable' : 'paused'} task(s)`;
  return { changes: bindingChanges(old, binding), pausedTasks, tasks, sessions, mustDropSessions };
}

/** A refusal's advice, as the command or a program spells it. */
interface Spelling {
  adopt: string;
  failPaused: string;
  /** With every decision that the change needs, so that it works as printed. */
  rebind: string;
}

function forCommand(command: string, { pausedTasks, mustDropSessions }: BindingChange): Spelling {
  const words = [
    command,
    pausedTasks > 0 && '--keep-paused',
    mustDropSessions && '--drop-sessions',
  ];
  return {
    adopt: '--on-change adopt',
    failPaused: '--fail-paused',
    rebind: words.filter(Boolean).join(' '),
  };
}

function forProgram({ stateDir, binding }: Settings, change: BindingChange): Spelling {
  const options = [
    `stateDir: ${JSON.stringify(stateDir)}`,
    binding !== undefined && `binding: ${JSON.stringify(binding)}`,
    change.pausedTasks > 0 && 'paused: "keep"',
    change.mustDropSessions && 'dropSessions: true',
  ];
  return {
    adopt: '--on-change adopt (onChange: "adopt")',
    failPaused: 'paused: "fail"',
    rebind: `rebind(agent, { ${options.filter(Boolean).join(', ')} })`,
  };
}

/** The rebinding comes last, where it is easy to copy. */
function adviceOn(change: BindingChange, { adopt, failPaused, rebind }: Spelling): string {
  const { pausedTasks, tasks, sessions, mustDropSessions } = change;
  const paused =
    pausedTasks > 0
      ? `Its ${tasks} would be kept; rebinding with ${failPaused} instead fails them. `
      : '';
  const ways = mustDropSessions
    ? `The new adapter cannot read its ${sessions} stored session(s), and ${adopt} drops none. ` +
      'Undo the change, choose another --state-dir, or drop the sessions and'
    : `Undo the change, choose another --state-dir, start with ${adopt}, or`;
  return `${paused}${ways} adopt the change with: ${rebind}`;
}

/**
 * The change that a start is to adopt, if the agent has changed. Throws if it may not be adopted.
 * `rebindCommand` is given by the command, and names the directory and the agent.
 */
export async function changeToAdopt(
  directory: StateDirectory,
  binding: Binding,
  settings: Settings,
  rebindCommand?: string,
): Promise<BindingChange | undefined> {
  const old = directory.binding;
  if (!old || bindingChanges(old, binding).length === 0) return undefined;
  const change = await changeOf(directory.path, old, binding);
  if (settings.onChange === 'adopt' && !change.mustDropSessions) return change;
  const spelling = rebindCommand ? forCommand(rebindCommand, change) : forProgram(settings, change);
  throw differentAgent(directory.path, change.changes, adviceOn(change, spelling));
}
