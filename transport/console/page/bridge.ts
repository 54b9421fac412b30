/** Frames Stately's inspector and passes it the server's events, which are already cut down. */
import { urlOf } from './api.js';
import { h, show } from './dom.js';
import { brand, status } from './masthead.js';

const target = new URL(decodeURIComponent(document.querySelector('data')?.value ?? ''));
const header = h('header', { class: 'masthead' });
const frame = h('iframe', {
  src: target.href,
  title: 'Stately inspector',
  referrerpolicy: 'no-referrer',
  sandbox: 'allow-scripts allow-same-origin allow-popups allow-forms',
});
let source: EventSource | undefined;

function say(...state: Parameters<typeof status>): void {
  const note = `Only ids, states, event types and counters go to ${target.host}.`;
  show(
    header,
    brand('Stately inspector'),
    h('span', { class: 'quiet note' }, note),
    status(...state),
  );
}

// The framed page speaks first, at each load. A new stream opens with the actors that are alive.
window.addEventListener('message', (event: MessageEvent<{ type?: string } | undefined>) => {
  if (event.source !== frame.contentWindow || event.origin !== target.origin) return;
  if (event.data?.type !== '@statelyai.connected') return;
  source?.close();
  source = new EventSource(urlOf('api/actors'));
  source.addEventListener('open', () => say('good', 'Live'));
  source.addEventListener('error', () => say('bad', 'Disconnected'));
  source.addEventListener('message', ({ data }: MessageEvent<string>) => {
    frame.contentWindow?.postMessage(JSON.parse(data), target.origin);
  });
});

document.title = 'Stately inspector · Troupe';
say('plain', `Waiting for ${target.host}`);
document.body.append(header, frame);
