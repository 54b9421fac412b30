/** `permissions: ask`: what the caller is asked about the coding agent's calls, and has answered. */
import { isDeepStrictEqual } from 'node:util';
import type { JsonObject, Part } from '../../../machines/protocol/a2a.js';
import { approvalRequest, verdictOf } from '../subagents/approval.js';

/** All that the agent has said of a call, but for its id, which is new each time that it is made. */
export type ShownCall = JsonObject & { kind: string };

type Verdict = { call: ShownCall; approved: boolean };

/** In the memo of a paused task, so part of the stored format. */
export type Consents = {
  asking?: { call: ShownCall; parts: Part[] };
  /** Each no, and each yes that has not been used. They end with the task. */
  verdicts: Verdict[];
};

/**
 * A paused task has no process, so a request cannot stay open until the caller answers. The agent is
 * told the answer in a new prompt, and the answer is held against the calls that it then makes.
 */
export class Consent {
  readonly consents: Consents;

  constructor(consents: Consents = { verdicts: [] }) {
    this.consents = consents;
  }

  get question(): Part[] | undefined {
    return this.consents.asking?.parts;
  }

  /** What the caller said of this very call, if anything. A yes is used up. */
  take(call: ShownCall): boolean | undefined {
    const { verdicts } = this.consents;
    const verdict = verdicts.find((given) => isDeepStrictEqual(given.call, call));
    if (verdict?.approved) verdicts.splice(verdicts.indexOf(verdict), 1);
    return verdict?.approved;
  }

  /** One at a time: the agent asks again for any other that it still wants. */
  ask(call: ShownCall): void {
    this.consents.asking ??= { call, parts: approvalRequest(call.kind, call) };
  }

  /** Returns what to tell the agent, or nothing if the message is neither a yes nor a no. */
  hear(answer: Part[]): string | undefined {
    const { asking, verdicts } = this.consents;
    const approved = asking && verdictOf(asking.parts, answer);
    if (!asking || approved === undefined) return undefined;
    verdicts.push({ call: asking.call, approved });
    delete this.consents.asking;
    const outcome = approved
      ? 'The user allows it, once. Make the same call again, with nothing changed.'
      : 'The user refused it. Do not make it again, and do not get its effect in another way.';
    const call = JSON.stringify(asking.call);
    return `This call of yours was stopped before it ran, to ask the user:\n${call}\n${outcome}`;
  }
}
