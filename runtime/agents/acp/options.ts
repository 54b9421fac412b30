import { existsSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { A2AConfigError } from '../../../machines/protocol/errors.js';
import type { Secrets } from '../../services/secrets.js';
import { ANSWER_TOOL, type Subagent } from '../subagents/subagent.js';
import { variablesFor } from '../variables.js';

const TOOL_KINDS = [
  'read',
  'search',
  'edit',
  'move',
  'delete',
  'execute',
  'fetch',
  'think',
  'switch_mode',
  'other',
] as const;

export type AcpToolKind = (typeof TOOL_KINDS)[number];

export interface AcpOptions {
  description: string;
  /** The program. No shell reads it or its arguments. */
  command: string;
  args?: string[];
  /** Where it works. By default, where the server was started. */
  cwd?: string;
  /** What it gets beyond `PATH`, `HOME` and the like: names to pass on, or names with values. */
  env?: string[] | Record<string, string>;
  /**
   * Which of its requests for permission are granted: none (the default), all, these kinds, or
   * those that the caller says yes to.
   */
  permissions?: 'deny' | 'allow' | 'ask' | AcpToolKind[];
  /** The id of one of the agent's ways to log in, for one that needs `authenticate`. */
  authMethod?: string;
}

export interface AcpSettings {
  command: string;
  args: string[];
  cwd: string;
  /** Only the variables that the options name. */
  env: Record<string, string>;
  allowed: readonly AcpToolKind[];
  /** A request that is not allowed is put to the caller. */
  asks: boolean;
  authMethod?: string;
  /** Each reaches the coding agent as a tool of the MCP server `subagents`. */
  subagents: Subagent[];
  secrets: Secrets;
}

function allowedBy(permissions: AcpOptions['permissions'] = 'deny'): readonly AcpToolKind[] {
  if (permissions === 'deny' || permissions === 'ask') return [];
  if (permissions === 'allow') return TOOL_KINDS;
  if (Array.isArray(permissions) && permissions.every((kind) => TOOL_KINDS.includes(kind))) {
    return permissions;
  }
  throw new A2AConfigError(
    `permissions is ${JSON.stringify(permissions)}; ` +
      `give deny, allow, ask, or a list of these: ${TOOL_KINDS.join(', ')}`,
  );
}

function checkNames(subagents: Subagent[]): void {
  const taken = new Set([ANSWER_TOOL]);
  for (const { name } of subagents) {
    if (taken.has(name)) throw new A2AConfigError(`two tools would be called ${name}; rename one`);
    taken.add(name);
  }
}

function checkInstalled(packages: string[]): void {
  const missing = packages.filter((name) => {
    const folders = createRequire(import.meta.url).resolve.paths(name) ?? [];
    return !folders.some((folder) => existsSync(resolve(folder, name)));
  });
  if (missing.length === 0) return;
  throw new A2AConfigError(
    `an ACP agent needs more packages; run: npm install ${missing.join(' ')}`,
  );
}

/** Finds what is wrong with the options now, so that it is not the first task that does. */
export function settingsOf(
  options: AcpOptions,
  subagents: Subagent[],
  secrets: Secrets,
): AcpSettings {
  const { command, args = [] } = options;
  const cwd = resolve(options.cwd ?? '.');
  if (!command) throw new A2AConfigError('an ACP agent needs a command');
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
    throw new A2AConfigError(`the ACP agent's cwd ${cwd} is not a directory`);
  }
  checkNames(subagents);
  const forSubagents = subagents.length > 0 ? ['@modelcontextprotocol/sdk'] : [];
  checkInstalled(['@agentclientprotocol/sdk', ...forSubagents]);
  return {
    command,
    args,
    cwd,
    env: variablesFor(options.env),
    allowed: allowedBy(options.permissions),
    asks: options.permissions === 'ask',
    authMethod: options.authMethod,
    subagents,
    secrets,
  };
}
