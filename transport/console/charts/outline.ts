import type { Arrow, Box, Diagram } from './diagram.js';

const PARKED = 'task.working.parked';
const NEVER_STORED = ['task.unwritten', 'task.released', PARKED];

/** These end a task from nearly every state, so one arrow from "any state" stands for them all. */
const FROM_ANY_STATE = ['interrupt', 'abort', 'commitFailed'];

/** Too rare to be worth their room: a credential is asked for again, or a start meets a shutdown. */
const isRare = ({ from, to }: Arrow): boolean =>
  (to === 'task.auth_required' || to === PARKED) && from !== 'task.working.running';

const isStored = (id: string): boolean => !NEVER_STORED.some((never) => id.startsWith(never));

function storedPartOf(box: Box): Box {
  return { ...box, children: box.children.filter(({ id }) => isStored(id)).map(storedPartOf) };
}

/** The task's chart for the console, which has only what a store can show, and no conditions. */
export function outlineOf({ root, arrows }: Diagram): Diagram {
  const merged = new Map<string, Arrow>();
  for (const arrow of arrows) {
    // A parked task is stored as queued.
    const to = arrow.to === PARKED ? 'task.working.queued' : arrow.to;
    if (!isStored(arrow.from) || !isStored(to) || isRare(arrow)) continue;
    for (const { event } of arrow.causes) {
      const from = to === 'task.failed' && FROM_ANY_STATE.includes(event) ? root.id : arrow.from;
      const { causes = [] } = merged.get(`${from} ${to}`) ?? {};
      merged.set(`${from} ${to}`, { from, to, causes: [...causes, { event }] });
    }
  }
  return { root: storedPartOf(root), arrows: [...merged.values()] };
}
