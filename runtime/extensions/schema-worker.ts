/** The thread in which callers' schemas run. `schema-checker.ts` starts it. */
import { parentPort } from 'node:worker_threads';
import { messageOf } from '../../machines/protocol/errors.js';
import { compileOutputSchema, type OutputSchema } from './output-schema.js';
import type { SchemaJob } from './schema-checker.js';

const CACHE_SIZE = 64;
const cache = new Map<string, OutputSchema>();

function problemOf({ schemaJson, maxBytes, dataJson }: SchemaJob): string | undefined {
  try {
    const compiled = cache.get(schemaJson) ?? compileOutputSchema(JSON.parse(schemaJson), maxBytes);
    cache.delete(schemaJson);
    cache.set(schemaJson, compiled);
    const [leastRecent = ''] = cache.keys();
    if (cache.size > CACHE_SIZE) cache.delete(leastRecent);
    const problem = dataJson && compiled.problemWith(JSON.parse(dataJson));
    return problem && `the agent's result does not fit the output schema: ${problem}`;
  } catch (error) {
    return messageOf(error);
  }
}

parentPort?.on('message', (job: SchemaJob) => parentPort?.postMessage(problemOf(job)));
