/** The parts of a message or an artifact. Whatever they hold stays inert. */
import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import type { Part } from '../../../../machines/protocol/a2a.js';
import { counted } from '../words.js';
import { Caption, File, Save, textIn } from './files.js';
import { Markdown } from './markdown.js';
import { OPEN_CHARS, Plain } from './text.js';

const OPEN_PARTS = 50;

interface Manner {
  /** Of what holds the parts, for a file with no name. */
  name?: string;
  /** Text is read as Markdown, unless it says that it is something else. */
  isRendered?: boolean;
}

export function isProse({ text, mediaType, filename }: Part, name = ''): boolean {
  if (text === undefined) return false;
  if (mediaType) return /^text\/(x-)?markdown\b/i.test(mediaType);
  return !/\.(?!md$|markdown$)[a-z]\w*$/i.test(filename ?? name);
}

function OnePart({ part, name = 'file', isRendered }: Manner & { part: Part }): VNode {
  const { filename, mediaType } = part;
  const text = part.url === undefined ? textIn(part) : undefined;
  if (text === undefined) return <File part={part} name={name} />;
  const isWords = isProse(part, name) || (mediaType === 'text/plain' && !filename);
  const shown =
    isRendered && isProse(part, name) && text.length <= OPEN_CHARS ? (
      <Markdown text={text} />
    ) : (
      <Plain text={text} isCode={!isWords} />
    );
  if (!filename) return shown;
  return (
    <figure class="file">
      <Caption name={filename} about={[mediaType]}>
        <Save name={filename} content={() => text} />
      </Caption>
      {shown}
    </figure>
  );
}

export function Parts({ parts, ...manner }: Manner & { parts: Part[] }): VNode {
  const isWhole = useSignal(false);
  const shown = isWhole.value ? parts : parts.slice(0, OPEN_PARTS);
  return (
    <div class="parts">
      {shown.map((part, index) => (
        <OnePart key={index} part={part} {...manner} />
      ))}
      {shown.length < parts.length && (
        <button class="more" onClick={() => (isWhole.value = true)}>
          Show {counted(parts.length - shown.length, 'more part')}
        </button>
      )}
    </div>
  );
}
