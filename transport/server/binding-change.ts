/** What it takes for a changed agent to have a state directory or a database, at a start or in `rebind`. */
import { PAUSED_STATES } from '../../machines/protocol/a2a.js';
import { tasksLeftOver } from '../../runtime/tasks/left-over.js';
import { type Binding, bindingChanges } from '../../storage/binding.js';
import { differentAgent, type Home } from '../../storage/home.js';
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

/** Changes nothing that is stored. */
export async function changeOf(home: Home, old: Binding, binding: Binding): Promise<BindingChange> {
  const store = await home.read();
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

function forProgram(settings: Settings, change: BindingChange): Spelling {
  const { stateDir, databaseSchema, binding } = settings;
  const options = [
    stateDir === undefined
      ? `databaseUrl, databaseSchema: ${JSON.stringify(databaseSchema)}`
      : `stateDir: ${JSON.stringify(stateDir)}`,
    settings.allowGroupAccess && 'allowGroupAccess: true',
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
function adviceOn(change: BindingChange, spelling: Spelling, place: string): string {
  const { adopt, failPaused, rebind } = spelling;
  const { pausedTasks, tasks, sessions, mustDropSessions } = change;
  const paused =
    pausedTasks > 0
      ? `Its ${tasks} would be kept; rebinding with ${failPaused} instead fails them. `
      : '';
  const ways = mustDropSessions
    ? `The new adapter cannot read its ${sessions} stored session(s), and ${adopt} drops none. ` +
      `Undo the change, choose another ${place}, or drop the sessions and`
    : `Undo the change, choose another ${place}, start with ${adopt}, or`;
  return `${paused}${ways} adopt the change with: ${rebind}`;
}

/**
 * The change that a start is to adopt, if the agent has changed. Throws if it may not be adopted.
 * `rebindCommand` is given by the command, and names the home and the agent.
 */
export async function changeToAdopt(
  home: Home,
  binding: Binding,
  settings: Settings,
  rebindCommand?: string,
): Promise<BindingChange | undefined> {
  const old = home.binding;
  if (!old || bindingChanges(old, binding).length === 0) return undefined;
  const change = await changeOf(home, old, binding);
  if (settings.onChange === 'adopt' && !change.mustDropSessions) return change;
  const spelling = rebindCommand ? forCommand(rebindCommand, change) : forProgram(settings, change);
  const place = settings.stateDir === undefined ? '--database-schema' : '--state-dir';
  throw differentAgent(home.name, change.changes, adviceOn(change, spelling, place));
}
