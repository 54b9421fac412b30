/**
 * Searches and summarises the git repository that it is started in. It needs no key or network.
 *
 * It shows the main parts of a turn: streaming with `write`, asking with `inputRequired` and a
 * memo, and remembering a conversation with `state` and `remember`.
 */
import { spawn } from 'node:child_process';
import { extname } from 'node:path';
import { createInterface } from 'node:readline';
import { text as readText } from 'node:stream/consumers';
import { defineAgent, type Turn } from 'a2a-troupe';

const PAGE = 20;
const SEARCH =
  /^(?:(?:please|can you|could you) )*(?:search|find|grep|look|where is)\b(?: (?:the|this) repo\w*)?(?: for\b)?\s*["'`]?(.*?)["'`]?[.?]?$/is;

/** The lines that a git command prints, as they come. Arguments never pass through a shell. */
async function* git(signal: AbortSignal, ...args: string[]): AsyncGenerator<string> {
  const child = spawn('git', ['-c', 'core.quotePath=false', ...args], { signal });
  const ended = new Promise((resolve) => child.on('error', resolve).on('close', resolve));
  const complaint = readText(child.stderr);
  try {
    yield* createInterface({ input: child.stdout });
    const outcome = await ended;
    if (outcome instanceof Error) throw outcome;
    // `git grep` exits with 1 when nothing matches.
    if (outcome !== 0 && outcome !== 1) throw new Error((await complaint).trim());
  } finally {
    child.kill();
  }
}

function mostCommon(items: string[]): string {
  const counts = new Map<string, number>();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  const top = [...counts].toSorted(([, a], [, b]) => b - a).slice(0, 5);
  return top.map(([item, count]) => `${item} (${count})`).join(', ') || 'none';
}

async function summarise({ progress, write, signal }: Turn): Promise<void> {
  progress('Listing the tracked files');
  const files: string[] = [];
  for await (const file of git(signal, 'ls-files')) files.push(file);
  await write(`${files.length} tracked files\n`);
  await write(`Types: ${mostCommon(files.map((file) => extname(file) || 'other'))}\n`);
  await write(`Folders: ${mostCommon(files.flatMap((file) => file.match(/^[^/]+\//) ?? []))}\n`);

  progress('Reading the history');
  await write('Latest commits:\n');
  // A new repository has no HEAD yet.
  const log = git(signal, 'log', '-5', '--format=  %h %as %s', '--ignore-missing', 'HEAD', '--');
  for await (const commit of log) await write(`${commit}\n`);
}

async function search(turn: Turn, term: string, skip = 0): Promise<void> {
  turn.progress(`Searching for ${term}`);
  let seen = 0;
  for await (const hit of git(turn.signal, 'grep', '-nIiF', '--no-color', '-e', term)) {
    if (++seen > skip + PAGE) break;
    if (seen > skip) await turn.write(`${hit.slice(0, 200)}\n`);
  }
  if (seen <= skip) await turn.write(`No ${skip ? 'more ' : ''}matches for ${term}.\n`);
  if (seen > skip + PAGE) await turn.write('Say "more" for the next matches.\n');
  turn.state.term = term;
  turn.state.shown = Math.min(seen, skip + PAGE);
}

async function recap({ history, write }: Turn): Promise<void> {
  const asked = await history({ last: PAGE });
  await write(asked.length > 0 ? 'You asked:\n' : 'You have asked nothing yet.\n');
  for (const request of asked) await write(`- ${JSON.stringify(request)}\n`);
}

export default defineAgent({
  name: 'Repository inspector',
  description: 'Searches and summarises a git repository, and remembers the conversation',
  skills: [
    {
      id: 'inspect',
      name: 'Inspect the repository',
      description: 'Summarises the repository, or searches its tracked files',
      examples: ['Summarise this repository', 'Search for inputRequired', 'More', 'Recap'],
    },
  ],

  async run(turn) {
    const request = turn.text.trim();
    const { term, shown } = turn.state;
    const wanted = turn.memo === 'term' ? request : SEARCH.exec(request)?.[1];

    if (wanted === '') return turn.inputRequired('What shall I search for?', 'term');
    if (wanted !== undefined) await search(turn, wanted);
    else if (/^more\b/i.test(request) && typeof term === 'string')
      await search(turn, term, Number(shown));
    else if (/\b(summar|overview)/i.test(request)) await summarise(turn);
    else if (/\b(recap|history|what did i)/i.test(request)) await recap(turn);
    else return turn.inputRequired('Shall I "summarise", "search for" some text, or "recap"?');
    return turn.remember(request);
  },
});
