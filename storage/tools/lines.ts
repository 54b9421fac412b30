/** The lines of an export, and the sums by which an import knows that it has them all, unchanged. */
import { hash } from 'node:crypto';
import type { Json, Task } from '../../machines/protocol/a2a.js';
import type { StepView } from '../../machines/step-view.js';
import type { Manifest } from '../home.js';
import type { Entry } from './entries.js';

export interface FirstLine extends Manifest {
  type: 'directory';
  commit?: number;
  /** That of the entries. An export from before there was an import has none. */
  exportFormat?: number;
  hasSecrets: boolean;
}

/** A task for people to read. An import takes it from its `log`. */
export interface TaskLine {
  type: 'task';
  principal: string;
  task: Task;
  memo?: Json;
  webhooks: { id: string; origin: string; owed: boolean }[];
  steps?: StepView[];
}

/** The lines between the first and the last: how many, and their sums added up. */
export interface LastLine {
  type: 'end';
  lines: number;
  total: string;
}

/** These stand in place of the last line. */
export interface UnreadableLine {
  type: 'unreadable';
  problem: string;
}

export type Line = FirstLine | TaskLine | Entry | LastLine | UnreadableLine;

/** Of the JSON as we write it, so other line ends, spacing or escapes make no difference. */
export function sumOf(json: string): string {
  return hash('sha256', json).slice(0, 16);
}

/** It does not depend on the order of the lines. */
export class Tally {
  #lines = 0;
  #total = 0n;

  add(sum: string): void {
    this.#lines++;
    this.#total = BigInt.asUintN(64, this.#total + BigInt(`0x${sum}`));
  }

  get lastLine(): LastLine {
    return { type: 'end', lines: this.#lines, total: this.#total.toString(16) };
  }
}
