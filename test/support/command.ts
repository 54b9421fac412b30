import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { folder, ROOT } from './files.js';
import { rpcClient, SECRET } from './rpc.js';

export const TROUPE = join(ROOT, 'dist', 'cli', 'main.js');

interface How {
  cwd?: string;
  env?: Record<string, string | undefined>;
  input?: string;
  /** In place of the built command. */
  program?: string[];
}

/** Starts the built command. It is killed when the test ends. */
export function launch(args: string[], { cwd, env, input, program }: How = {}) {
  const [file, ...before] = program ?? [process.execPath, TROUPE];
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('TROUPE_'));
  const child = spawn(file!, [...before, ...args], {
    cwd,
    env: { ...Object.fromEntries(inherited), ...env },
  });
  child.stdin.end(input);
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const ended = once(child, 'close').then(([code, signal]) => ({ code, signal, ...output }));
  const kill = (signal: NodeJS.Signals) => (child.kill(signal), ended);
  onTestFinished(() => kill('SIGKILL').then(() => {}));
  return { child, output, ended, kill };
}

export const troupe = (args: string[], how?: How) => launch(args, how).ended;

/** Runs a script in which `troupe` is the built command. */
export function inShell(script: string, how?: How) {
  const bin = folder({ troupe: `#!/bin/sh\nexec '${process.execPath}' '${TROUPE}' "$@"\n` });
  const prelude = `chmod +x ${bin}/troupe; PATH=${bin}:$PATH`;
  return troupe([`${prelude}; ${script}`], { ...how, program: ['bash', '-c'] });
}

/** `troupe serve` on a free port, once it has printed its URL. */
export async function troupeServe(args: string[], how: How = {}) {
  const env = { TROUPE_SECRET: SECRET, TROUPE_PORT: '0', ...how.env };
  const running = launch(['serve', ...args], { ...how, env });
  const { output, child } = running;
  await expect.poll(() => output.stdout.includes('\n') || child.exitCode !== null).toBe(true);
  const [url] = output.stdout.split('\n');
  if (!url) throw new Error(`troupe serve failed: ${(await running.ended).stderr}`);
  return { ...running, ...rpcClient(url), url };
}
