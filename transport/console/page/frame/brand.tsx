/** What the heads of the console and of the Stately view have in common. */
import type { VNode } from 'preact';
import { urlOf } from '../state/api.js';

function AgentChoice({ subject, set }: { subject?: string; set: string[] }): VNode {
  // The first is what a URL without a choice shows, so that each agent has one address.
  const open = (agent: string): void => {
    const url = new URL(urlOf('./', { agent }), location.href);
    if (agent === set[0]) url.searchParams.delete('agent');
    location.assign(url);
  };
  return (
    <select
      aria-label="Agent"
      autocomplete="off"
      value={subject}
      onChange={({ currentTarget }) => open(currentTarget.value)}
    >
      {set.map((name) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}

export function Brand({ subject, set }: { subject?: string; set?: string[] }): VNode {
  return (
    <div class="brand">
      <img src={urlOf('icon.svg')} alt="" width={22} height={22} />
      <strong>Troupe</strong>
      <span class="subject" title={subject}>
        {set ? <AgentChoice subject={subject} set={set} /> : subject}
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
