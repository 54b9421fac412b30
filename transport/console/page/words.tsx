/** How times, counts, states and tasks read, wherever they appear. */
import type { ComponentChildren, VNode } from 'preact';
import { stateName, type TaskState } from '../../../machines/protocol/a2a.js';
import { terminalText } from '../../server/terminal-text.js';
import type { TaskName } from '../views.js';
import { Refusal } from './state/api.js';
import { hrefOf } from './state/place.js';
import { hasReplicas, now, outage, today } from './state/state.js';

export const number = (count: number): string => count.toLocaleString('en');

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (ms < 1000) return `${Math.max(0, ms)} ms`;
  if (seconds < 10) return `${(Math.floor(ms / 100) / 10).toFixed(1)} s`;
  if (minutes < 1) return `${seconds} s`;
  if (hours < 1) return `${minutes} min ${seconds % 60} s`;
  return hours < 24
    ? `${hours} h ${minutes % 60} min`
    : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export const stateWords = (state: TaskState): string => stateName(state).replace('_', ' ');

/** Ids are ordered by time, so it is their ends that differ. */
export const shortId = (id: string): string => id.slice(-8);

/** A mark that reorders text would make `gnp.exe` read as `exe.png`, or 0001 as 1000. */
export const spelledOut = terminalText;

export const titleOf = ({ title }: TaskName): string => spelledOut(title) || 'Untitled task';

/** What cuts off a step when the process that ran it goes. */
export const cutOff = (): string => (hasReplicas.value ? 'the loss of its replica' : 'a restart');

function Time({ at, children }: { at: number; children: ComponentChildren }): VNode {
  const date = new Date(at);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {children}
    </time>
  );
}

/** With its day, unless that is today. */
export function Clock({ at }: { at: number }): VNode {
  const date = new Date(at);
  const dateStyle = date.toDateString() === today.value ? undefined : 'medium';
  return <Time at={at}>{date.toLocaleString('en-GB', { dateStyle, timeStyle: 'medium' })}</Time>;
}

export function Ago({ at }: { at: number }): VNode {
  const ms = now.value - at;
  const words = ms < 10_000 ? 'just now' : `${duration(ms).split(' ', 2).join(' ')} ago`;
  return outage.value ? <Clock at={at} /> : <Time at={at}>{words}</Time>;
}

/** A time to come, or one that has just passed. */
export function Moment({ at }: { at: number }): VNode {
  const ms = at - now.value;
  const text = new Date(at).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });
  return (
    <Time at={at}>{`${text} (${ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`})`}</Time>
  );
}

export function Badge({ state }: { state: TaskState }): VNode {
  return (
    <span class="badge" data-state={stateName(state)}>
      {stateWords(state)}
    </span>
  );
}

export function TaskLink({ task }: { task: TaskName }): VNode {
  return (
    <a class="task-link" href={hrefOf({ task: task.taskId })}>
      <code>{shortId(task.taskId)}</code> <bdi>{titleOf(task)}</bdi>
    </a>
  );
}

/** A question for a role needs a credential that has it, and the console has none. */
export function HowToAnswer(): VNode {
  return (
    <>
      The console cannot answer for a role. Someone who has it, other than the one who asks, runs{' '}
      <code>troupe approvals list</code> with their own credential, and then{' '}
      <code>troupe approvals approve</code>, <code>deny</code> or <code>answer</code>.
    </>
  );
}

export function Empty(props: { heading: string; children?: ComponentChildren }): VNode {
  return (
    <div class="empty">
      <strong>{props.heading}</strong>
      <p>{props.children}</p>
    </div>
  );
}

/** In the place of what has been chosen, and not read. */
export function Unread({ what }: { what: string }): VNode {
  if (!outage.value) return <p class="empty loading">Loading…</p>;
  return (
    <Empty heading={`${what} cannot be loaded`}>
      Without the server, how things stand is not known.
    </Empty>
  );
}

/** Draws what was read, or says why there is nothing to draw. */
export function Found<T>(props: {
  what: string;
  found: T | Refusal | undefined;
  children: (found: T) => VNode;
}): VNode {
  const { what, found, children } = props;
  if (found === undefined) return <Unread what={what} />;
  if (!(found instanceof Refusal)) return children(found);
  return <Empty heading={`${what} cannot be shown`}>{found.message}</Empty>;
}
