import { ProtocolError } from '../../machines/protocol/protocol-error.js';
import { StoreDamaged, StoreFull } from '../../storage/store.js';
import type { Services } from '../services/services.js';

/**
 * For a write that a caller waits for and that is no task's commit. One that fails is safe to
 * ask for again. `what` ends the sentence "the server could not …".
 */
export function written<T>(
  { log, secrets }: Services,
  what: string,
  write: Promise<T>,
): Promise<T> {
  return write.catch((error: unknown) => {
    if (error instanceof ProtocolError || error instanceof StoreDamaged) throw error;
    log.error({ stack: secrets.stackOf(error) }, `could not ${what}`);
    const cause = error instanceof StoreFull ? ': the disk is full' : '';
    const message = `the server could not ${what}${cause}; try again later`;
    throw new ProtocolError('NOT_ACCEPTING_WORK', message);
  });
}
