/** What the heads of the console and of the Stately view have in common. */
import type { VNode } from 'preact';
import { urlOf } from '../state/api.js';

export function Brand({ subject }: { subject?: string }): VNode {
  return (
    <div class="brand">
      <img src={urlOf('icon.svg')} alt="" width={22} height={22} />
      <strong>Troupe</strong>
      <span class="subject" title={subject}>
        {subject}
      </span>
    </div>
  );
}

export function Status(props: { tone: 'good' | 'bad' | 'plain'; children: string }): VNode {
  return (
    <span class="badge" role="status" data-tone={props.tone}>
      {props.children}
    </span>
  );
}
