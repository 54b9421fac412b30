import { RESULT_NAME } from '../machines/task-log.js';
import type { Report } from '../machines/task.js';
import type { Carry } from '../storage/store.js';
import { partsOf } from './agent-values.js';
import type { Content, Ending } from './agent.js';
import { copyJson } from './json.js';
import type { Outputs } from './outputs.js';

/** A class, so that no JSON an agent passes on can be taken for an ending. */
export class ChosenEnding implements Ending {
  readonly ending: Ending['ending'];
  readonly content: Content;
  readonly memo: unknown;

  constructor(ending: Ending['ending'], content: Content, memo?: unknown) {
    this.ending = ending;
    this.content = content;
    this.memo = memo;
  }
}

export interface Outcome {
  report: Report;
  carry?: Carry;
  replied?: boolean;
}

function chosenOutcome({ ending, content, memo }: ChosenEnding, outputs: Outputs): Outcome {
  const note = { parts: partsOf(content) };
  if (ending === 'reject') return { report: { type: 'reject', note } };
  const closing = { outputs: outputs.finish(), note };
  if (ending === 'reply') return { report: { type: 'complete', ...closing }, replied: true };
  if (ending === 'complete') return { report: { type: 'complete', ...closing } };
  return {
    report: { type: ending === 'inputRequired' ? 'askForInput' : 'askForAuth', ...closing },
    carry: {
      memo: memo === undefined ? undefined : copyJson(memo, 'the memo'),
      artifactBytes: outputs.artifactBytes,
    },
  };
}

/** What the value that `run` returned means for the task. Throws if it cannot be used. */
export function outcomeOf(returned: unknown, outputs: Outputs): Outcome {
  if (returned instanceof ChosenEnding) return chosenOutcome(returned, outputs);
  if (returned === undefined || typeof returned === 'string') {
    return { report: { type: 'complete', outputs: outputs.finish(returned), note: {} } };
  }
  const parts = [{ data: copyJson(returned, "the agent's result"), mediaType: 'application/json' }];
  const data = { name: RESULT_NAME, parts, lastChunk: true };
  return {
    report: {
      type: 'complete',
      outputs: [...outputs.finish(), ...outputs.artifact(data)],
      note: {},
    },
  };
}
