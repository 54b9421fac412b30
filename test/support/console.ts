import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { launch, troupeServe } from './command.js';
import { folder } from './files.js';
import { rpcClient, SECRET } from './rpc.js';

export const CONSOLE_AGENT = join(import.meta.dirname, 'console-agent.mjs');
const STEPS_AGENT = join(import.meta.dirname, 'console-steps-agent.mjs');
const TEAM_AGENT = join(import.meta.dirname, 'console-team-agent.mjs');

export const BANK_KEY = 'the "key"\nto the bank';

/** Asks a console what its page would. */
function consoleClient(consoleUrl: string) {
  const token = new URL(consoleUrl).searchParams.get('token')!;
  const urlOf = (path: string, query = {}) =>
    new URL(`${path}?${new URLSearchParams({ token, ...query }).toString()}`, consoleUrl);
  return {
    consoleUrl,
    token,
    urlOf,
    read: async (name: string, query = {}): Promise<any> =>
      (await fetch(urlOf(`api/${name}`, query))).json(),
    act: (name: string, body: object) =>
      fetch(urlOf(`api/${name}`), {
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify(body),
      }),
  };
}

async function printedUrl(output: { stdout: string; stderr: string }) {
  await expect.poll(() => output.stdout + output.stderr).toMatch(/\?token=\w+\n/);
  return /http\S+token=\w+/.exec(output.stdout)![0];
}

/** `troupe serve --inspect` for alice and bob. Its Stately view never names the hosted page. */
export async function serveWithConsole(
  args: string[] = [],
  statelyUrl = 'http://127.0.0.1/unused',
  agent = CONSOLE_AGENT,
  rights: { alice?: object; bob?: object } = {},
) {
  const callers = [
    { principal: 'alice', secret_env: 'ALICE', ...rights.alice },
    { principal: 'bob', secret_env: 'BOB', ...rights.bob },
  ];
  const credentials = join(folder({ 'callers.json': JSON.stringify(callers) }), 'callers.json');
  const server = await troupeServe(
    [
      agent,
      '--inspect',
      '--inspect-stately-url',
      statelyUrl,
      '--credentials-file',
      credentials,
      ...args,
    ],
    { env: { TROUPE_SECRET: undefined, ALICE: SECRET, BOB: 'bob-secret', BANK_KEY } },
  );
  const bob = rpcClient(server.url, { authorization: 'Bearer bob-secret' });
  return { ...server, bob, ...consoleClient(await printedUrl(server.output)) };
}

export const serveStepsWithConsole = (args?: string[], statelyUrl?: string) =>
  serveWithConsole(args, statelyUrl, STEPS_AGENT);

export const serveTeamWithConsole = (args?: string[], bob = { roles: ['staff', 'writer'] }) =>
  serveWithConsole(args, undefined, TEAM_AGENT, { alice: { roles: ['staff', 'finance'] }, bob });

/** The console's agent, with these fields as well. */
export function serveWithConsoleAs(fields: object) {
  const source = `import agent from ${JSON.stringify(CONSOLE_AGENT)};
    export default { ...agent, ...${JSON.stringify(fields)} };`;
  return serveWithConsole([], undefined, join(folder({ 'agent.mjs': source }), 'agent.mjs'));
}

/** For the agents' `gated`, which goes on once the gate is open. */
export function newGate() {
  const path = join(folder(), 'gate');
  return { path, open: () => writeFileSync(path, '') };
}

export async function troupeInspect(directory: string, env = {}) {
  const running = launch(['inspect', directory], { env });
  return { ...running, ...consoleClient(await printedUrl(running.output)) };
}

/** The metadata that gives a message this lineage. Each link is given as a task id. */
export function lineage({ ticketRunId, ...links }: Record<string, string>) {
  const at = {
    agentInterface: 'https://agents.example/a2a',
    protocolBinding: 'JSONRPC',
    protocolVersion: '1.0',
  };
  const locators = Object.entries(links).map(([name, taskId]) => [name, { ...at, taskId }]);
  return { metadata: { 'outfitter-task/v1': { ticketRunId, ...Object.fromEntries(locators) } } };
}
