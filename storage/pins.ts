import type { Upkeep } from './store.js';

/** `pins` holds the tasks that are being read, each with the number of its readers. */
export function pinsIn(pins: Map<string, number>): Pick<Upkeep, 'pin' | 'unpin'> {
  return {
    pin: (taskId) => void pins.set(taskId, (pins.get(taskId) ?? 0) + 1),
    unpin(taskId) {
      const left = (pins.get(taskId) ?? 0) - 1;
      if (left > 0) pins.set(taskId, left);
      else pins.delete(taskId);
    },
  };
}
