import { A2AConfigError, quote } from '../../machines/protocol/errors.js';
import type { Secrets } from '../services/secrets.js';

/** Reads a key or token, which from then on is kept out of errors. */
export function secretIn(variable: string, what: string, secrets: Secrets): string {
  const secret = process.env[variable]?.trim();
  if (!secret) throw new A2AConfigError(`set the environment variable ${variable} to ${what}`);
  secrets.add(secret);
  return secret;
}

function passedOn(name: string): [string, string] {
  const value = process.env[name];
  if (/^TROUPE_.*SECRET/.test(name)) {
    throw new A2AConfigError(`env names ${name}, but a program gets no credential of Troupe's`);
  }
  if (value === undefined) throw new A2AConfigError(`env names ${quote(name)}, which is not set`);
  return [name, value];
}

/** What a program's `env` gives it: the variables that it names, or its names with their values. */
export function variablesFor(env: string[] | Record<string, string> = {}): Record<string, string> {
  return Array.isArray(env) ? Object.fromEntries(env.map(passedOn)) : env;
}
