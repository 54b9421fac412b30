import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { acpAgent } from '../../index.js';
import { folder } from './files.js';
import { startServer } from './server.js';

function isRunning(pid: number) {
  try {
    // An orphan stays as a zombie where nothing reaps it, as in many containers.
    return !readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z ');
  } catch {
    return false;
  }
}

/** The options that run `acp-agent.mjs` in a new folder, and what it noted there. */
export function codingAgent(...capabilities: string[]) {
  const cwd = folder();
  const args = [join(import.meta.dirname, 'acp-agent.mjs'), ...capabilities];
  const noted = (key: string): any[] =>
    (existsSync(join(cwd, 'events')) ? readFileSync(join(cwd, 'events'), 'utf8') : '')
      .split('\n')
      .map((line) => JSON.parse(line || '{}')[key])
      .filter((value) => value !== undefined);
  return {
    cwd,
    options: { description: 'Codes', command: process.execPath, args, cwd },
    noted,
    running: () => noted('pid').filter(isRunning),
  };
}

export async function serveCodingAgent(options = {}, ...capabilities: string[]) {
  const agent = codingAgent(...capabilities);
  return { ...agent, ...(await startServer(acpAgent({ ...agent.options, ...options }))) };
}

export const agentFile = (options: object) =>
  folder({
    'agent.ts': `import { acpAgent } from 'a2a-troupe';
      export default acpAgent(${JSON.stringify(options)});`,
  });
