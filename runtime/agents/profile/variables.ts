import { A2AConfigError } from '../../../machines/errors.js';
import type { Secrets } from '../../secrets.js';

/** Reads a key or token, which from then on is kept out of errors. */
export function secretIn(variable: string, what: string, secrets: Secrets): string {
  const secret = process.env[variable]?.trim();
  if (!secret) throw new A2AConfigError(`set the environment variable ${variable} to ${what}`);
  secrets.add(secret);
  return secret;
}
