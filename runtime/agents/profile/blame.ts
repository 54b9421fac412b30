import { A2AConfigError, messageOf } from '../../../machines/protocol/errors.js';

/** Says which part of a profile a mistake is in: `profile lead: MCP server files: …`. */
export async function blaming<T>(part: string, work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw new A2AConfigError(`${part}: ${messageOf(error)}`, { cause: error });
  }
}
