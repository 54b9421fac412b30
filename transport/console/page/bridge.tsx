/** Frames Stately's inspector and passes it the server's events, which are already cut down. */
import { signal } from '@preact/signals';
import { render, type VNode } from 'preact';
import { Brand, Status } from './frame/brand.js';
import { listen } from './state/stream.js';

/** A frame that fails to load says nothing to the page around it. */
const PATIENCE_MS = 5000;

const target = new URL(decodeURIComponent(document.querySelector('data')?.value ?? ''));

const STATUSES = {
  loading: ['plain', `Waiting for ${target.host}`],
  silent: ['bad', 'Not loaded'],
  open: ['good', 'Live'],
  error: ['bad', 'Disconnected'],
} as const;

const standing = signal<keyof typeof STATUSES>('loading');

function Bridge(): VNode {
  const [tone, words] = STATUSES[standing.value];
  return (
    <div class="console">
      <header class="masthead">
        <Brand subject="Stately inspector" />
        <span class="quiet note">
          Only ids, states, event types and counters go to {target.host}.
        </span>
        <Status tone={tone}>{words}</Status>
      </header>
      {standing.value === 'silent' && (
        <p class="banner" role="alert">
          <strong>The page at {target.host} has not answered.</strong> This browser must be able to
          reach it: check the network, a proxy or a content blocker, and reload. Or name another
          page with <code>--inspect-stately-url</code>. The console needs none of this, and shows
          each task’s chart under Timeline.
        </p>
      )}
      <iframe
        src={target.href}
        title="Stately inspector"
        referrerpolicy="no-referrer"
        sandbox="allow-scripts allow-same-origin allow-popups allow-forms"
      />
    </div>
  );
}

const giveUp = setTimeout(() => (standing.value = 'silent'), PATIENCE_MS);
let stopListening: (() => void) | undefined;

// The framed page speaks first, at each load. A new stream opens with the actors that are alive.
window.addEventListener('message', (event: MessageEvent<{ type?: string } | undefined>) => {
  const framed = document.querySelector('iframe')?.contentWindow;
  if (!framed || event.source !== framed || event.origin !== target.origin) return;
  if (event.data?.type !== '@statelyai.connected') return;
  clearTimeout(giveUp);
  stopListening?.();
  stopListening = listen('api/actors', (news) => {
    if (news.type === 'message') framed.postMessage(news.data, target.origin);
    else standing.value = news.type;
  });
});

document.title = 'Stately inspector · Troupe';
render(<Bridge />, document.body.appendChild(document.createElement('div')));
