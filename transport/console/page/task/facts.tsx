import type { ComponentChildren, VNode } from 'preact';
import type { JsonObject } from '../../../../machines/protocol/a2a.js';
import type { ApprovalAnswer } from '../../../../machines/protocol/approvals.js';
import { propertyOf } from '../../../../machines/protocol/errors.js';
import { APPROVER_URI } from '../../../../machines/protocol/extensions.js';
import type { NumberedEvent } from '../../../../machines/task-log.js';
import { ALL_TASKS, hrefOf, type Place } from '../state/place.js';
import type { OpenTask } from '../state/reading.js';
import { overview } from '../state/state.js';
import { Moment, number } from '../words.js';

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

/** From the message and not from the task's metadata, which an agent can set. */
export function answerIn({ event }: NumberedEvent): ApprovalAnswer | undefined {
  if (!('status' in event)) return undefined;
  return event.received?.metadata?.[APPROVER_URI] as ApprovalAnswer | undefined;
}

function Answered({ by, role, at, approved }: ApprovalAnswer): VNode {
  const verb = approved === undefined ? 'Answered' : approved ? 'Approved' : 'Denied';
  return (
    <Fact name={`${verb} by`}>
      <bdi>{by}</bdi> as <bdi>{role}</bdi>, <Moment at={Date.parse(at)} />
    </Fact>
  );
}

export function Facts({ task, metadata }: { task: OpenTask; metadata?: JsonObject }): VNode {
  const { taskId, principal, contextId, ticketRunId, turn, links, replica, log } = task;
  const answered = log.findLast(answerIn);
  const answer = answered && answerIn(answered);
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
      {replica && (
        <Fact name="Replica">
          {replica}
          {replica === overview.value?.live?.replica && <span class="quiet"> (this one)</span>}
        </Fact>
      )}
      {answer && <Answered {...answer} />}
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
