import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { Readable, Writable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { ndJsonStream, type Stream } from '@agentclientprotocol/sdk';
import { messageOf } from '../../../machines/protocol/errors.js';
import { Secrets } from '../../services/secrets.js';
import type { AcpSettings } from './options.js';
import { startWarden, type Warden } from './warden.js';

/** What a program needs to find its tools, its settings and its language. None is a credential. */
const INHERITED = /^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LC_[A-Z]+|XDG_[A-Z]+_HOME)$/;
const STDERR_CHARS = 2000;
const SHORTEST_SECRET = 8;

/** How long a child has for each polite request to stop, all of which must fit the runtime's five seconds. */
export const grace = (): Promise<void> => setTimeout(1000, undefined, { ref: false });

/** The coding agent's process. */
export class Child {
  readonly stream: Stream;
  /** Resolves with how it ended, such as `exited with code 1`. */
  readonly ended: Promise<string>;
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #warden: Warden;
  readonly #secrets = new Secrets();
  #stderr = '';

  static async start(settings: AcpSettings): Promise<Child> {
    const { command, args, cwd, env } = settings;
    const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
    const warden = await startWarden();
    try {
      const child = spawn(command, args, {
        cwd,
        env: { ...Object.fromEntries(inherited), ...env, ...warden.mark },
        detached: true,
      });
      if (child.pid) warden.watch(child.pid);
      await once(child, 'spawn');
      return new Child(child, warden, Object.values(env));
    } catch (error) {
      await warden.endAll();
      throw new Error(`the ACP agent cannot be started: ${messageOf(error)}`, { cause: error });
    }
  }

  private constructor(child: ChildProcessWithoutNullStreams, warden: Warden, given: string[]) {
    this.#process = child;
    this.#warden = warden;
    for (const value of given) if (value.length >= SHORTEST_SECRET) this.#secrets.add(value);
    this.stream = ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout));
    this.ended = new Promise((resolve) =>
      child.once('exit', (code, signal) =>
        resolve(signal ? `was ended by ${signal}` : `exited with code ${code}`),
      ),
    );
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      const all = this.#stderr + text;
      // A word that was cut in two could be a secret that is no longer recognised.
      this.#stderr = all.length > STDERR_CHARS ? all.slice(-STDERR_CHARS).replace(/^\S*/, '') : all;
    });
  }

  /** An error in the child's own words, without the values of the variables that it was given. */
  failure(what: string): Error {
    return new Error(this.#secrets.redact(`the ACP agent ${what}`));
  }

  /** Says why the connection was lost, which a process that is dying takes a moment to show. */
  async death(cause: unknown): Promise<Error> {
    const how = await Promise.race([this.ended, grace()]);
    const what = how ?? `broke off the connection (${messageOf(cause)})`;
    const lastWords = this.#stderr.trim();
    return this.failure(lastWords ? `${what}: ${lastWords}` : what);
  }

  /** Lets it save its session and leave, then ends whatever is left. */
  async stop(): Promise<void> {
    this.#process.stdin.end();
    await Promise.race([this.ended, grace()]);
    await this.#warden.endAll();
    for (const pipe of this.#process.stdio) pipe?.destroy();
  }
}
