/** `--save DIR`. */
import { access, constants, type FileHandle, mkdir, open, rm, writeFile } from 'node:fs/promises';
import { join, parse } from 'node:path';
import {
  isActive,
  isPaused,
  type Part,
  type SendMessageResponse,
  stateName,
} from '../../machines/protocol/a2a.js';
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

function bytesOf({ raw, text, data }: Part): Buffer {
  if (raw === undefined) return Buffer.from(text ?? `${JSON.stringify(data, null, 2)}\n`);
  // Node would pass over what it cannot read, and give other bytes.
  if (!isBase64(raw.replace(/\s/g, ''))) throw new Error('the agent sent it as broken base64');
  return Buffer.from(raw, 'base64');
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
  const bytes = chunks.map(bytesOf);
  const [path, file] = await create(folder, name);
  try {
    await writeFile(file, bytes).finally(() => file.close());
    return path;
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  }
}

function filesOf(outcome: SendMessageResponse): SentFile[] {
  if ('message' in outcome) return filesIn(outcome.message);
  const artifacts = (outcome.task.artifacts ?? []).filter((one) => !isStructured(one));
  return [...artifacts, lastWordOf(outcome.task) ?? { parts: [] }].flatMap(filesIn);
}

/** Resolves with whether every file that the agent has sent whole was saved. */
export async function saveFiles(run: Run, outcome: SendMessageResponse): Promise<boolean> {
  const folder = folderOf(run);
  if (folder === undefined) return true;
  const tell = (news: string): void => run.screen.tell(`troupe: ${news}`);
  const task = 'task' in outcome ? outcome.task : undefined;
  const state = task?.status.state ?? 'TASK_STATE_COMPLETED';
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
