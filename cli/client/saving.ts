/** `--save DIR`. */
import { access, constants, type FileHandle, mkdir, open, rm, writeFile } from 'node:fs/promises';
import { join, parse } from 'node:path';
import {
  isActive,
  isPaused,
  type Message,
  type Part,
  stateName,
  type Task,
} from '../../machines/protocol/a2a.js';
import { chunkText } from '../../machines/client-reply.js';
import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { isBase64 } from '../../runtime/operations/shape.js';
import { lastWordOf } from '../../transport/client/outcome.js';
import { isStructured } from '../../transport/client/structured.js';
import { UsageError } from '../exit.js';
import { filesIn, type SentFile } from './files.js';
import { readClientFlags, SAVE_FLAGS } from './flags.js';
import { nextCommand } from './next-command.js';
import type { Run } from './run.js';

const folderOf = ({ argv }: Run): string | undefined => readClientFlags(SAVE_FLAGS, argv).save;

/** Before anything is sent, so that no work is done for files that cannot be kept. */
export async function checkFolder(run: Run): Promise<void> {
  const folder = folderOf(run);
  if (folder === undefined) return;
  try {
    await mkdir(folder, { recursive: true });
    await access(folder, constants.W_OK);
  } catch (error) {
    throw new UsageError(`--save needs a folder that it can write in: ${messageOf(error)}`);
  }
}

function decoded({ raw = '' }: Part): Buffer {
  // Node would pass over what it cannot read, and give other bytes.
  if (!isBase64(raw.replace(/\s/g, ''))) throw new Error('the agent sent it as broken base64');
  return Buffer.from(raw, 'base64');
}

function contentOf(chunks: Part[]): Buffer[] | string {
  const { raw, text, data } = chunks[0] ?? {};
  if (raw !== undefined) return chunks.map(decoded);
  // Text is joined first, since a chunk may end in the middle of a character.
  return text === undefined ? `${JSON.stringify(data, null, 2)}\n` : chunkText(chunks);
}

/** Takes `report.pdf`, or else `report-2.pdf` and so on. It follows no link that has the name. */
async function create(folder: string, wanted: string): Promise<[string, FileHandle]> {
  const { name, ext } = parse(wanted);
  for (let number = 1; ; number++) {
    const path = join(folder, number === 1 ? wanted : `${name}-${number}${ext}`);
    try {
      return [path, await open(path, 'wx')];
    } catch (error) {
      if (propertyOf(error, 'code') !== 'EEXIST') throw error;
    }
  }
}

async function save(folder: string, { name, chunks }: SentFile): Promise<string> {
  const content = contentOf(chunks);
  const [path, file] = await create(folder, name);
  try {
    await writeFile(file, content).finally(() => file.close());
    return path;
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  }
}

/** An agent may make a task, add to it, and then end with a message. */
export type Outcome = { task: Task; message?: undefined } | { task?: Task; message: Message };

function filesOf({ task, message }: Outcome): SentFile[] {
  const artifacts = (task?.artifacts ?? []).filter((one) => !isStructured(one));
  // Only an artifact comes in chunks. Each part of a message is a file of its own.
  const { parts = [] } = message ?? lastWordOf(task) ?? {};
  return [...artifacts, ...parts.map((part) => ({ parts: [part] }))].flatMap(filesIn);
}

/** Resolves with whether every file that the agent has sent whole was saved. */
export async function saveFiles(run: Run, outcome: Outcome): Promise<boolean> {
  const folder = folderOf(run);
  if (folder === undefined) return true;
  const tell = (news: string): void => run.screen.tell(`troupe: ${news}`);
  const { task, message } = outcome;
  const state = message ? 'TASK_STATE_COMPLETED' : outcome.task.status.state;
  if (isActive(state)) {
    tell('nothing was saved, since the task may still add to its files');
    return false;
  }
  const files = filesOf(outcome);
  if (files.length === 0) tell('there is no file to save');
  else if (state !== 'TASK_STATE_COMPLETED' && !isPaused(state)) {
    tell(`the task ended as ${stateName(state)}, so a file may be cut short`);
  }
  let isAllSaved = true;
  for (const file of files) {
    const link = file.chunks[0]?.url;
    try {
      tell(
        link
          ? `${file.name} is a link, which is not fetched: ${link}`
          : `saved ${await save(folder, file)}`,
      );
    } catch (error) {
      isAllSaved = false;
      tell(`${file.name} was not saved: ${messageOf(error)}`);
    }
  }
  if (!isAllSaved && task) {
    tell(`to try again:\n  ${nextCommand('task get', [{ flag: 'save', value: folder }], task.id)}`);
  }
  return isAllSaved;
}
