/** Text that may be long, and may still be growing. */
import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { counted, spelledOut } from '../words.js';

/** Laying out more than this would stall the page, so its middle waits until it is asked for. */
export const OPEN_CHARS = 100_000;
const END_CHARS = 10_000;

/** Each addition gets a node of its own, because a change to a node ends a selection within it. */
export function Growing({ text }: { text: string }): VNode {
  const shown = useRef({ text: '', pieces: [] as string[] });
  const { text: before, pieces } = shown.current;
  if (text !== before) {
    const next = text.startsWith(before) ? [...pieces, text.slice(before.length)] : [text];
    shown.current = { text, pieces: next };
  }
  return <>{shown.current.pieces}</>;
}

export function Plain({ text, isCode }: { text: string; isCode?: boolean }): VNode {
  const isWhole = useSignal(false);
  const Tag = isCode ? 'pre' : 'p';
  const isCut = text.length > OPEN_CHARS && !isWhole.value;
  // The end's start moves by leaps, so that it too only grows in between.
  const tail = Math.floor(text.length / END_CHARS - 1) * END_CHARS;
  return (
    <>
      <Tag class="plain" dir="auto">
        <Growing text={spelledOut(isCut ? text.slice(0, END_CHARS) : text)} />
      </Tag>
      {isCut && (
        <>
          <button class="more" onClick={() => (isWhole.value = true)}>
            Show {counted(tail - END_CHARS, 'more character')}
          </button>
          <Tag class="plain" dir="auto">
            <Growing text={spelledOut(text.slice(tail))} />
          </Tag>
        </>
      )}
    </>
  );
}

export function Json({ value }: { value: unknown }): VNode {
  return <Plain isCode text={JSON.stringify(value, null, 2)} />;
}
