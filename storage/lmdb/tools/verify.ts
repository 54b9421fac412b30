import { type Verdict, verify } from '../../tools/verify.js';
import { directorySource } from './reading.js';

/** Checks a directory's file, sealed or not, and then that its records agree with each other. */
export function verifyState(directory: string): Promise<Verdict> {
  return verify(directorySource(directory));
}
