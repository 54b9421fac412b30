/** Reads an export. A line whose sum holds is as Troupe wrote it, and so has the shape of its type. */
import { constants } from 'node:buffer';
import { propertyOf, quote, TroupeError } from '../../machines/protocol/errors.js';
import { FORMAT, newerFormat } from '../home.js';
import { type Entry, KINDS } from './entries.js';
import { type FirstLine, type LastLine, type Line, sumOf, Tally } from './lines.js';

const AGAIN = 'export the state again, and import that unchanged';

const refusal = (problem: string, advice = AGAIN): TroupeError =>
  new TroupeError(`${problem}; ${advice}`);

interface Parsed {
  number: number;
  length: number;
  /** Nothing, if it is not a JSON object. */
  line?: Line;
  sum?: unknown;
}

/** Only at line feeds, which `readline` is not content with. The decoder drops a byte order mark. */
async function* textLines(bytes: AsyncIterable<Uint8Array>): AsyncIterable<string> {
  const decoder = new TextDecoder();
  let start = '';
  for await (const chunk of bytes) {
    const [more = '', ...later] = decoder.decode(chunk, { stream: true }).split('\n');
    if (start.length + more.length > constants.MAX_STRING_LENGTH) {
      throw refusal(`a line is longer than ${constants.MAX_STRING_LENGTH} characters`);
    }
    const lines = [start + more, ...later];
    start = lines.pop() ?? '';
    yield* lines;
  }
  yield start;
}

function parse(text: string): Pick<Parsed, 'line' | 'sum'> {
  try {
    const { sum, ...line } = JSON.parse(text) as Line & { sum?: unknown };
    return { line, sum };
  } catch {
    return {};
  }
}

async function* parsedLines(bytes: AsyncIterable<Uint8Array>): AsyncGenerator<Parsed, undefined> {
  let number = 0;
  for await (const text of textLines(bytes)) {
    number++;
    if (/\S/.test(text)) yield { number, length: text.length, ...parse(text) };
  }
}

function checked({ number, line, sum: stated }: Parsed): { line: Line; sum: string } {
  if (!line) throw refusal(`line ${number} of the export is cut off or damaged: it is not JSON`);
  if (line.type === 'unreadable') {
    throw refusal(
      `the export is of a damaged store, and says on line ${number} what it lacks`,
      'restore the store from a backup, and export that',
    );
  }
  const sum = sumOf(JSON.stringify(line));
  if (sum === stated) return { line, sum };
  throw refusal(`line ${number} of the export has been changed or damaged: its sum does not match`);
}

function firstLineOf(parsed: Parsed | undefined): FirstLine {
  if (!parsed) throw refusal('the export is empty', 'give it what troupe state export prints');
  const { line } = parsed;
  if (line?.type !== 'directory') {
    const type = propertyOf(line, 'type');
    throw typeof type === 'string'
      ? refusal(
          `the export begins with a ${quote(type)} line, so lines are missing or out of order`,
        )
      : refusal(
          `line ${parsed.number} is not the start of an export`,
          'give it what troupe state export prints: a JSON object on each line, in UTF-8, uncompressed',
        );
  }
  if (line.exportFormat === undefined) {
    throw refusal(
      "an earlier Troupe wrote this export, and left out the tasks' logs",
      'export the same directory with this one, which reads it as it is',
    );
  }
  if (line.exportFormat > FORMAT) throw newerFormat('the export', line.exportFormat);
  checked(parsed);
  return line;
}

function checkWhole(stated: LastLine | undefined, { lines, total }: LastLine): void {
  if (!stated)
    throw refusal(`the export is cut off: it has no "end" after its ${lines + 1} line(s)`);
  if (stated.lines !== lines) {
    throw refusal(`the export has ${lines + 2} lines, and was written with ${stated.lines + 2}`);
  }
  if (stated.total !== total) throw refusal('some lines of the export are not its own');
}

async function* entriesOf(rest: AsyncIterable<Parsed>): AsyncIterable<SizedEntry> {
  const tally = new Tally();
  let [end, stage]: [LastLine | undefined, number] = [undefined, 0];
  for await (const parsed of rest) {
    const { number, length } = parsed;
    const { line, sum } = checked(parsed);
    if (line.type === 'directory') throw refusal(`a second export begins on line ${number}`);
    if (end) throw refusal(`line ${number} of the export is out of order: it follows the end`);
    if (line.type === 'end') end = line;
    else tally.add(sum);
    if (line.type === 'end' || line.type === 'task' || line.type === 'unreadable') continue;
    const place = KINDS.indexOf(line.type);
    if (place < 0) {
      throw refusal(
        `line ${number} is of the unknown type ${quote(line.type)}`,
        'upgrade a2a-troupe',
      );
    }
    if (place < stage) {
      throw refusal(
        `line ${number} of the export is out of order: a ${line.type} follows a ${KINDS[stage]}`,
      );
    }
    stage = place;
    yield { entry: line, length };
  }
  checkWhole(end, tally.lastLine);
}

export interface SizedEntry {
  entry: Entry;
  /** That of its line. */
  length: number;
}

/** The entries throw, at the latest after the last of them, unless the export is whole. */
export async function readExport(
  bytes: AsyncIterable<Uint8Array>,
): Promise<{ first: FirstLine; entries: AsyncIterable<SizedEntry> }> {
  const lines = parsedLines(bytes);
  return { first: firstLineOf((await lines.next()).value), entries: entriesOf(lines) };
}
