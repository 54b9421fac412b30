/** Each export is a tool, and the model knows it by that name. */
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { defineTool } from 'a2a-troupe';
import { z } from 'zod';

const FOLDER = 'notes';

/** The model chooses the name, so the schema is what keeps it inside the folder. */
const name = z
  .string()
  .regex(/^[\w-]+\.md$/)
  .describe('Such as shopping.md');

export const list_notes = defineTool({
  description: 'Lists the notes',
  inputSchema: z.object({}),
  async execute() {
    await mkdir(FOLDER, { recursive: true });
    return readdir(FOLDER);
  },
});

export const read_note = defineTool({
  description: 'Reads a note',
  inputSchema: z.object({ name }),
  execute: ({ name }, { abortSignal: signal }) =>
    readFile(join(FOLDER, name), { encoding: 'utf8', signal }),
});

export const write_note = defineTool({
  description: 'Writes a note, in place of any with that name',
  inputSchema: z.object({ name, text: z.string() }),
  async execute({ name, text }) {
    await mkdir(FOLDER, { recursive: true });
    await writeFile(join(FOLDER, name), text);
    return `Wrote ${name}`;
  },
});
