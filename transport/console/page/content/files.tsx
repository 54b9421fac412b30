/** Taking a part out of the page, and showing one that is a file. */
import { useSignal } from '@preact/signals';
import type { ComponentChildren, VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Part } from '../../../../machines/protocol/a2a.js';
import { cutTo } from '../../excerpts.js';
import { explain } from '../state/api.js';
import { counted, spelledOut } from '../words.js';

/** How PNG, JPEG, GIF, WebP, AVIF and BMP begin. Not SVG, which is a document. */
const RASTER = /^(\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP|.{4}ftypavi[fs]|BM.{4}\0{4})/s;
const ADDRESS_CHARS = 300;
const OUTCOME_MS = 2500;

/** A `data:` URL can be as long as a file. */
export const addressOf = (url: string): string => cutTo(ADDRESS_CHARS, url);

const fromBase64 = (text: string): string => atob(text.replaceAll('-', '+').replaceAll('_', '/'));

/** A character for each byte, if the part holds them itself and they can be read. */
function bytesOf({ raw, url = '' }: Part): string | undefined {
  const [, type = '', body] = /^data:([^,]*),(.*)$/is.exec(url) ?? [];
  try {
    if (raw !== undefined) return fromBase64(raw);
    const bytes = body
      ?.replace(/\P{ASCII}+/gu, encodeURIComponent)
      .replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
    return bytes && /;base64$/i.test(type) ? fromBase64(bytes) : bytes;
  } catch {
    return undefined;
  }
}

export function textIn({ text, data, url }: Part): string | undefined {
  return text ?? (data === undefined ? url : JSON.stringify(data, null, 2));
}

/** For a file with no name of its own: `report` and `text/csv` make `report.csv`. */
export function fileNameOf(name: string, mediaType = ''): string {
  const type = mediaType.toLowerCase().replace('/plain', '/txt').replace('/markdown', '/md');
  const extension = /\/(\w{2,4})($|[+;])/.exec(type)?.[1];
  return extension && !/\.\w+$/.test(name) ? `${name}.${extension}` : name;
}

/** A button that says for a moment how its action went, if that resolves with words. */
function Tool(props: { label: string; act: () => Promise<string | undefined> }): VNode {
  const outcome = useSignal<string | undefined>(undefined);
  async function act(): Promise<void> {
    outcome.value = await props.act();
    setTimeout(() => (outcome.value = undefined), OUTCOME_MS);
  }
  return (
    <button class="tool" onClick={() => void act()}>
      {outcome.value ?? props.label}
    </button>
  );
}

export function Save(props: { name: string; content: () => BlobPart | Promise<BlobPart> }): VNode {
  async function save(): Promise<undefined> {
    // With its own type, a page that an agent wrote could be opened as one of the console's.
    const file = new Blob([await props.content()], { type: 'application/octet-stream' });
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement('a'), { href, download: props.name }).click();
    URL.revokeObjectURL(href);
  }
  return <Tool label="Save" act={() => save().catch((error) => `Not saved: ${explain(error)}`)} />;
}

export function Copy({ text, label = 'Copy' }: { text: () => string; label?: string }): VNode {
  const copy = (): Promise<string> =>
    navigator.clipboard.writeText(text()).then(
      () => 'Copied',
      () => 'Not allowed',
    );
  return <Tool label={label} act={copy} />;
}

export function Caption(props: {
  name: string;
  about: (string | undefined)[];
  children: ComponentChildren;
}): VNode {
  return (
    <figcaption>
      <bdi>{spelledOut(props.name)}</bdi>
      <bdi class="quiet">{spelledOut(props.about.filter(Boolean).join(' · '))}</bdi>
      {props.children}
    </figcaption>
  );
}

/** A file at a URL is never fetched. `name` is for one that has none of its own. */
export function File({ part, name }: { part: Part; name: string }): VNode {
  const { url = '', mediaType = /^data:([^;,]+)/.exec(url)?.[1] } = part;
  const filename = part.filename || fileNameOf(name, mediaType);
  const bytes = useMemo(() => bytesOf(part), [part]);
  // A browser tells raster formats apart by their bytes, and never takes one for SVG.
  const image = useMemo(
    () => (bytes && RASTER.test(bytes) ? `data:image/png;base64,${btoa(bytes)}` : undefined),
    [bytes],
  );
  const about = bytes === undefined ? addressOf(url) : counted(bytes.length, 'byte');
  return (
    <figure class="file">
      {image && <img src={image} alt={filename} />}
      <Caption name={filename} about={[mediaType, about]}>
        {bytes === undefined ? (
          <Copy label="Copy URL" text={() => url} />
        ) : (
          <Save
            name={filename}
            content={() => Uint8Array.from(bytes, (one) => one.charCodeAt(0))}
          />
        )}
      </Caption>
    </figure>
  );
}
