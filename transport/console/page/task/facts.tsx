import type { ComponentChildren, VNode } from 'preact';
import type { JsonObject } from '../../../../machines/protocol/a2a.js';
import { propertyOf } from '../../../../machines/protocol/errors.js';
import type { TaskView } from '../../views.js';
import { ALL_TASKS, hrefOf, type Place } from '../state/place.js';
import { number } from '../words.js';

const RELATIONS = { parent: 'Parent', retryOf: 'Retry of', supersedes: 'Supersedes' };

export function Fact({ name, children }: { name: string; children: ComponentChildren }): VNode {
  return (
    <div>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </div>
  );
}

function Filter({ by, children }: { by: Partial<Place>; children: string }): VNode {
  return (
    <a href={hrefOf({ ...ALL_TASKS, ...by })} title="List its tasks">
      {children}
    </a>
  );
}

/** An agent can put anything in its metadata, and only numbers are taken from it. */
export function tokensIn(usage: unknown): string | undefined {
  const [input, output] = [propertyOf(usage, 'inputTokens'), propertyOf(usage, 'outputTokens')];
  if (typeof input !== 'number' || typeof output !== 'number') return undefined;
  return `${number(input)} in, ${number(output)} out`;
}

export function Facts({ task, metadata }: { task: TaskView; metadata?: JsonObject }): VNode {
  const { taskId, principal, contextId, ticketRunId, turn, links } = task;
  const tokens = tokensIn(metadata?.usage);
  return (
    <dl class="facts">
      <Fact name="Task">{taskId}</Fact>
      <Fact name="Principal">
        <Filter by={{ principal }}>{principal}</Filter>
      </Fact>
      <Fact name="Context">
        <Filter by={{ principal, context: contextId }}>{contextId}</Filter>
      </Fact>
      <Fact name="Turn">{turn}</Fact>
      {tokens && <Fact name="Tokens">{tokens}</Fact>}
      {ticketRunId && (
        <Fact name="Ticket run">
          <Filter by={{ ticketRun: ticketRunId }}>{ticketRunId}</Filter>
        </Fact>
      )}
      {links.map(({ relation, taskId: linked, agentInterface, stored }) => (
        <Fact key={relation} name={RELATIONS[relation]}>
          {stored ? (
            <a href={hrefOf({ task: linked })} title={agentInterface}>
              {linked}
            </a>
          ) : (
            // A caller wrote the interface's URL, so it is named and never linked to.
            <>
              {linked}
              <span class="quiet"> at {agentInterface}</span>
            </>
          )}
        </Fact>
      ))}
    </dl>
  );
}
