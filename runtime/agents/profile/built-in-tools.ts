import { z } from 'zod';
import { offer, type Offers, outputOf } from './offer.js';

const id = z.string().describe('The id of the artifact');

export const ARTIFACT_TOOLS: Offers = [
  offer('read_artifact', {
    description: 'Reads a piece of a stored result, or finds literal text in it.',
    idempotent: true,
    inputSchema: z.object({
      id,
      offset: z.int().min(0).optional().describe('Where to start, in characters'),
      length: z.int().min(1).optional().describe('8000 by default, and at most 16000'),
      pointer: z.string().optional().describe('A JSON Pointer such as /items/0, to read within'),
      search: z.string().optional().describe('Exact text: gives the places where it occurs'),
    }),
    run: async ({ id, ...options }, { turn }) =>
      outputOf(await turn.sessionArtifacts.read(id, options)),
  }),
  offer('query_artifact', {
    description: 'Finds the passages of a stored result that best match some keywords.',
    idempotent: true,
    inputSchema: z.object({
      id,
      query: z.string().describe('The keywords'),
      limit: z.int().min(1).optional().describe('5 by default, and at most 20'),
    }),
    run: async ({ id, query, limit }, { turn }) =>
      outputOf(await turn.sessionArtifacts.query(id, query, { limit })),
  }),
  offer('release_artifact', {
    description: 'Deletes a stored result that is no longer needed, to make room for others.',
    idempotent: true,
    inputSchema: z.object({ id }),
    async run({ id }, { turn }) {
      await turn.sessionArtifacts.release(id);
      return outputOf('Released.');
    },
  }),
];

export const ASK_TOOL = offer('ask_caller', {
  description: 'Asks whoever gave you this task a question, and waits for the answer.',
  idempotent: true,
  inputSchema: z.object({ question: z.string().min(1) }),
  run: async ({ question }) => ({ type: 'wait', on: 'answer', parts: [{ text: question }] }),
});
