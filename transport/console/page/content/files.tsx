/** Taking a part out of the page, and showing one that is a file. */
import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import type { Part } from '../../../../machines/protocol/a2a.js';
import { counted } from '../words.js';

/** Not SVG, which is a document. */
const RASTER = /^image\/(png|jpeg|gif|webp|avif|bmp)$/;
const RASTER_NAME = /\.(png|jpe?g|gif|webp|avif|bmp)$/i;
const COPIED_MS = 1500;

/** Its bytes in standard base64, if the part holds them itself. */
function base64Of({ raw, url = '' }: Part): string | undefined {
  const given = raw ?? /^data:[^,]*;base64,([\w+/-]*={0,2})$/.exec(url)?.[1];
  return given?.replaceAll('-', '+').replaceAll('_', '/');
}

export function textIn({ text, data, url }: Part): string | undefined {
  return text ?? (data === undefined ? url : JSON.stringify(data, null, 2));
}

function save(name: string, content: BlobPart): void {
  // With its own type, a page that an agent wrote could be opened as one of the console's.
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export function Save({ name, content }: { name: string; content: () => BlobPart }): VNode {
  return (
    <button class="tool" title={`Save as ${name}`} onClick={() => save(name, content())}>
      Save
    </button>
  );
}

export function Copy({ text, label = 'Copy' }: { text: () => string; label?: string }): VNode {
  const outcome = useSignal<string | undefined>(undefined);
  async function copy(): Promise<void> {
    outcome.value = await navigator.clipboard.writeText(text()).then(
      () => 'Copied',
      () => 'Not allowed',
    );
    setTimeout(() => (outcome.value = undefined), COPIED_MS);
  }
  return (
    <button class="tool" onClick={() => void copy()}>
      {outcome.value ?? label}
    </button>
  );
}

/** A file at a URL is never fetched. `name` is for one that has none of its own. */
export function File({ part, name }: { part: Part; name: string }): VNode {
  const { filename = name, url = '' } = part;
  const base64 = base64Of(part);
  const mediaType = part.mediaType ?? /^data:([^;,]+)/.exec(url)?.[1];
  const isImage = mediaType ? RASTER.test(mediaType.toLowerCase()) : RASTER_NAME.test(filename);
  const size = base64 && counted(Math.floor((base64.replace(/==?$/, '').length * 3) / 4), 'byte');
  const about = [mediaType, base64 === undefined ? url : size].filter(Boolean).join(' · ');
  return (
    <figure class="file">
      {/* A browser tells raster formats apart by their bytes, and never takes one for SVG. */}
      {isImage && base64 && <img src={`data:image/png;base64,${base64}`} alt={filename} />}
      <figcaption>
        <bdi>{filename}</bdi>
        <bdi class="quiet">{about}</bdi>
        {base64 === undefined ? (
          <Copy label="Copy URL" text={() => url} />
        ) : (
          <Save
            name={filename}
            content={() => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))}
          />
        )}
      </figcaption>
    </figure>
  );
}
