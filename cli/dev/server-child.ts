import { type ChildProcess, fork } from 'node:child_process';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { deferred } from '../../runtime/deferred.js';
import { systemClock, within } from '../../runtime/services/clock.js';
import type { ServeFlags } from '../serving/server-process.js';

/** Why the agent could not be served. */
export interface Mistake {
  message: string;
  stack: string;
}

/** Beyond its grace, how long a server may take to stop. One in an endless loop never does. */
const STOP_MS = 3000;

const CONSOLE_LINE = /^Console: (http:\S+\?token=\w+)$/;

/** One process of `server-main.ts`. It loads Troupe at once, and the agent only when told to. */
export class ServerChild {
  /** Resolves when the process is gone: with its mistake, or else with its exit code or signal. */
  readonly ended: Promise<Mistake | string>;
  readonly #process: ChildProcess;
  readonly #warm = deferred();
  readonly #consoleUrl = deferred<string>();
  #graceMs = 0;

  constructor() {
    const child = (this.#process = fork(createRequire(import.meta.url).resolve('#dev-server'), {
      // In a group of its own, so that what the agent starts can be ended with it.
      detached: true,
      serialization: 'advanced',
      stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
    }));
    let mistake: Mistake | undefined;
    child.on('message', (message) => {
      if (message === 'warm') this.#warm.resolve();
      else if (message instanceof Object && 'stack' in message) mistake = message as Mistake;
    });
    child.once('exit', () => this.#killGroup());
    // Not `close`, which would wait for any daemon that has inherited the pipe.
    const disconnected = new Promise((done) => child.once('disconnect', done));
    this.ended = new Promise((done) => {
      child.on('error', ({ message }) => done({ message, stack: '' }));
      child.once('exit', (code, signal) => {
        void disconnected.then(() => done(mistake ?? signal ?? `exit code ${code}`));
      });
    });
    if (child.stdout) createInterface(child.stdout).on('line', (line) => this.#print(line));
  }

  /** Resolves with the URL of its console once it serves, or with nothing if it ends first. */
  serve(flags: ServeFlags): Promise<string | undefined> {
    this.#graceMs = flags.server.shutdownGraceMs;
    // A process that has died meanwhile is reported by `ended`.
    void this.#warm.promise.then(() => this.#process.send(flags, () => {}));
    return Promise.race([this.#consoleUrl.promise, this.ended.then(() => undefined)]);
  }

  async stop(): Promise<void> {
    this.#process.kill('SIGTERM');
    if (!(await within(systemClock, this.#graceMs + STOP_MS, this.ended))) this.kill();
    await this.ended;
  }

  kill(): void {
    this.#process.kill('SIGKILL');
  }

  #killGroup(): void {
    try {
      if (this.#process.pid) process.kill(-this.#process.pid, 'SIGKILL');
    } catch {
      // Nobody was left in it.
    }
  }

  /** Its own console's URL would last only until the next reload. */
  #print(line: string): void {
    const [, consoleUrl] = CONSOLE_LINE.exec(line) ?? [];
    if (consoleUrl) this.#consoleUrl.resolve(consoleUrl);
    else process.stdout.write(`${line}\n`);
  }
}
