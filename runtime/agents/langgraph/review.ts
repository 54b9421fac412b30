/** The interrupts of LangChain's `humanInTheLoopMiddleware`, as requests for approval. */
import { z } from 'zod';
import type { Json, Part } from '../../../machines/protocol/a2a.js';
import { approvalRequest } from '../subagents/approval.js';

const CALL = z.object({ name: z.string(), args: z.json() });

const BATCHED = z.object({
  actionRequests: z.tuple([CALL], CALL),
  reviewConfigs: z.array(z.object({ allowedDecisions: z.array(z.string()) })),
});

const PER_CALL = CALL.extend({ type: z.literal('tool_approval') });

export interface Review {
  request(): Part[];
  /** What the middleware takes for each. There is no `no` if it does not allow one. */
  yes: Json;
  no?: Json;
  /** The field by which a decision that the caller spelled out, such as an edit, is known. */
  field: string;
}

export function reviewIn(value: unknown): Review | undefined {
  const call = PER_CALL.safeParse(value).data;
  if (call) {
    const request = (): Part[] => approvalRequest(call.name, call.args);
    return { request, yes: { type: 'approve' }, no: { type: 'reject' }, field: 'type' };
  }

  const batch = BATCHED.safeParse(value).data;
  if (!batch) return undefined;
  const { actionRequests: calls, reviewConfigs } = batch;
  const forAll = (type: string): Json | undefined =>
    reviewConfigs.every(({ allowedDecisions }) => allowedDecisions.includes(type))
      ? { decisions: calls.map(() => ({ type })) }
      : undefined;
  const names = calls.map(({ name }) => name).join(', ');
  const request = (): Part[] => approvalRequest(names, calls.length > 1 ? calls : calls[0].args);
  const yes = forAll('approve');
  return yes ? { request, yes, no: forAll('reject'), field: 'decisions' } : undefined;
}
