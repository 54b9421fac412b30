/** Messages and artifacts. Whatever they hold, a URL or a page included, is shown as text. */
import type { Artifact, Message, Part, Task } from '../../../machines/protocol/a2a.js';
import { type Child, h } from './dom.js';
import { counted } from './words.js';

/** Laying out more than this would stall the page, so the rest waits until it is asked for. */
const OPEN_CHARS = 4000;
const OPEN_PARTS = 50;

function text(tag: 'p' | 'pre', content: string): Child {
  const rest = content.slice(OPEN_CHARS);
  return [
    h(tag, { dir: 'auto' }, content.slice(0, OPEN_CHARS)),
    rest &&
      h('details', {}, h('summary', {}, counted(rest.length, 'more character')), h(tag, {}, rest)),
  ];
}

const json = (value: unknown): Child => text('pre', JSON.stringify(value, null, 2));

function part({ text: words, data, raw, url, filename, mediaType }: Part): Child {
  if (words !== undefined) return text('p', words);
  if (data !== undefined) return json(data);
  const size = raw && counted(Math.floor((raw.replace(/=+$/, '').length * 3) / 4), 'byte');
  return text('pre', [filename ?? 'File', mediaType, size, url].filter(Boolean).join(' · '));
}

export function parts(all: Part[]): Child {
  const rest = all.slice(OPEN_PARTS);
  return [
    all.slice(0, OPEN_PARTS).map(part),
    rest.length > 0 &&
      h('details', {}, h('summary', {}, counted(rest.length, 'more part')), rest.map(part)),
  ];
}

function message({ role, parts: all }: Message): HTMLElement {
  const who = role === 'ROLE_AGENT' ? 'Agent' : 'Caller';
  return h('article', { class: `message ${who.toLowerCase()}` }, h('h3', {}, who), parts(all));
}

function artifact({ artifactId, name, description, parts: all }: Artifact): HTMLElement {
  return h(
    'article',
    { class: 'artifact' },
    h('h3', {}, h('bdi', {}, name ?? artifactId), description && h('bdi', {}, ` · ${description}`)),
    parts(all),
  );
}

export function content({ history = [], artifacts = [], metadata }: Task): Child {
  return [
    h('h2', {}, 'Messages'),
    history.map(message),
    h('h2', {}, 'Artifacts'),
    artifacts.length > 0 ? artifacts.map(artifact) : h('p', { class: 'quiet' }, 'None.'),
    metadata &&
      h('details', { 'data-key': 'metadata' }, h('summary', {}, 'Metadata'), json(metadata)),
  ];
}
