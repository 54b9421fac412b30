import { stateName } from '../../machines/protocol/a2a.js';
import type { CallEvent } from '../../transport/client/remote.js';
import { terminalText } from '../../transport/server/terminal-text.js';

const ERASE_LINE = '\r\u001b[K';

function clock(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const two = (count: number): string => String(Math.floor(count) % 60).padStart(2, '0');
  return `${Math.floor(seconds / 3600)}:${two(seconds / 60)}:${two(seconds)}`;
}

/** All that a calling command writes goes through here, so no agent can steer the terminal. */
export class Screen {
  readonly isLive = process.stderr.isTTY && process.env.TERM !== 'dumb';
  #ticker?: NodeJS.Timeout;
  #startedAt = 0;
  #status = '';
  #isShown = false;
  /** Streamed text has left the cursor inside a line, which the status must not overwrite. */
  #isMidLine = false;

  print(text: string): void {
    if (text === '') return;
    this.#erase();
    process.stdout.write(terminalText(text));
    this.#isMidLine = process.stdout.isTTY && !text.endsWith('\n');
  }

  /** JSON leaves some control characters as they are; `print` gives them JSON's own escapes. */
  printJson(value: unknown, { oneLine = false } = {}): void {
    this.print(`${JSON.stringify(value, null, oneLine ? 0 : 2)}\n`);
  }

  tell(text: string): void {
    this.#erase();
    process.stderr.write(`${terminalText(text)}\n`);
  }

  /** On a terminal, shows the elapsed time and the task's state until `stopWaiting`. */
  startWaiting(): void {
    if (!this.isLive) return;
    this.#startedAt = Date.now();
    this.#status = 'connecting';
    this.#ticker = setInterval(() => this.#draw(), 250).unref();
  }

  follow(event: CallEvent): void {
    if (event.type !== 'task' && event.type !== 'status') return;
    this.#status = `${stateName(event.state)}  ${event.taskId}  ${event.text.slice(0, 200)}`;
    this.#draw();
  }

  stopWaiting(): void {
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    this.#erase();
  }

  #draw(): void {
    if (!this.#ticker || this.#isMidLine) return;
    const line = terminalText(`${clock(Date.now() - this.#startedAt)}  ${this.#status}`);
    // With wrapping off, the terminal cuts a long line itself, however wide its characters are.
    process.stderr.write(`${ERASE_LINE}\u001b[?7l${line.replace(/[\t\n]/g, ' ')}\u001b[?7h`);
    this.#isShown = true;
  }

  #erase(): void {
    if (this.#isShown) process.stderr.write(ERASE_LINE);
    this.#isShown = false;
  }
}
