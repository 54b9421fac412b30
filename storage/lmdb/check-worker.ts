/** Reads a directory's file as any other reader does, and answers with the damage, if there is any. */
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf } from '../../machines/protocol/errors.js';
import { checkUnless } from './soundness.js';

function damageIn(directory: string): string | undefined {
  try {
    checkUnless(directory, () => false);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

parentPort?.postMessage(damageIn(workerData as string));
