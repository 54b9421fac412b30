import type { Argv } from 'yargs';
import { choice, type OptionTable } from '../runtime/option-kinds.js';
import { terminalText } from '../transport/server/terminal-text.js';
import { declareFlags, readFlags } from './flags.js';

const OUTPUT_OPTIONS = {
  output: {
    flag: 'output',
    kind: choice('text', 'json'),
    default: 'text',
    describe: 'Text for people, or one JSON object',
  },
} satisfies OptionTable;

export function withOutputFlag<T>(yargs: Argv<T>): Argv<T> {
  return declareFlags(yargs, 'Options:', OUTPUT_OPTIONS).alias('output', 'o') as Argv<T>;
}

/** A control character becomes an escape that JSON reads as that same character. */
function jsonLine(value: unknown): string {
  return `${terminalText(JSON.stringify(value))}\n`;
}

/** Reads `--output` now, so that a mistake in it costs no work. */
export function printerFor(argv: Record<string, unknown>): (json: object, lines: string[]) => void {
  const { output } = readFlags(OUTPUT_OPTIONS, argv);
  return (json, lines) => {
    const text = lines.map((line) => `${terminalText(line.replaceAll('\n', '\\n'))}\n`).join('');
    process.stdout.write(output === 'json' ? jsonLine(json) : text);
  };
}

export function inUnits(bytes: number): string {
  const power = Math.min(3, Math.max(1, Math.floor(Math.log2(bytes) / 10)));
  return `${(bytes / 1024 ** power).toFixed(1)} ${'KMG'[power - 1]}iB`;
}
