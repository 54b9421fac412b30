import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';

/**
 * Reads a process group's id, waits for its input to close, and then ends that group: TERM, and
 * KILL a second later. Coding agents often give a shell command a group of its own, so where there
 * is a /proc it also ends every process that has inherited the mark.
 */
const SCRIPT = `
mark=$1
read -r group
read -r _
signal() {
  found=1
  for target in \${group:+-$group} $(grep -lszxF "$mark" /proc/[0-9]*/environ | cut -d/ -f3); do
    kill -s "$1" -- "$target" && found=0
  done
  return $found
}
signal TERM || exit
for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; signal 0 || exit; done
for _ in 1 2 3; do signal KILL || exit; done
`;

export interface Warden {
  /** For the environment of the process to be watched. */
  mark: Record<string, string>;
  watch(group: number): void;
  /** Ends the watched processes, and resolves when that is done. */
  endAll(): Promise<void>;
}

/**
 * A small process that ends a child and its descendants when its pipe from the server closes.
 * The kernel closes that pipe too, so a `kill -9` of the server takes the same path as a cancel.
 */
export async function startWarden(): Promise<Warden> {
  const name = `TROUPE_RUN_${randomUUID().replaceAll('-', '')}`;
  const shell = spawn('/bin/sh', ['-c', SCRIPT, 'troupe-warden', `${name}=1`], {
    // Or a signal to the server's group, such as Ctrl-C, would end the warden first.
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { PATH: process.env.PATH },
  });
  const exited = new Promise((resolve) => shell.once('exit', resolve));
  await once(shell, 'spawn');
  shell.stdin.on('error', () => {});
  return {
    mark: { [name]: '1' },
    watch: (group) => shell.stdin.write(`${group}\n`),
    async endAll() {
      shell.stdin.end();
      await exited;
    },
  };
}
