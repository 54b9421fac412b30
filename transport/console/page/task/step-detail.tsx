/** What a row of the waterfall unfolds to. */
import { useSignal } from '@preact/signals';
import type { VNode } from 'preact';
import type { StepRow } from '../../views.js';
import { Copy } from '../content/files.js';
import { Plain } from '../content/text.js';
import { explain, read } from '../state/api.js';
import { Clock, cutOff, duration, number } from '../words.js';
import { Causes } from './causes.js';
import { Fact } from './facts.js';

const TOKENS = {
  inputTokens: 'Tokens in',
  cachedInputTokens: 'From the cache',
  cacheWriteTokens: 'To the cache',
  outputTokens: 'Tokens out',
  reasoningTokens: 'Reasoning',
};

/** JSON that was cut short stays as it came. */
function laidOut(json: string): string {
  try {
    const value: unknown = JSON.parse(json);
    return typeof value === 'string' ? value : JSON.stringify(value, null, 2);
  } catch {
    return json;
  }
}

function Value({ name, text }: { name: string; text?: string }): VNode | null {
  if (text === undefined) return null;
  return (
    <section class="value">
      <header>
        <h3>{name}</h3>
        <Copy text={() => text} />
      </header>
      <Plain isCode text={text} />
    </section>
  );
}

function Attempts({ tries = [], attempts, state }: StepRow): VNode {
  return (
    <ol class="attempts" start={attempts - tries.length + 1} aria-label="Attempts">
      {tries.map(({ beganAt, endedAt, error }, index) => {
        const isLast = index === tries.length - 1;
        const outcome = isLast ? state.replace('_', ' ') : `cut off by ${cutOff()}`;
        return (
          <li key={index}>
            <Clock at={beganAt} /> {endedAt !== undefined && <b>{duration(endedAt - beganAt)} </b>}
            <bdi>{error ?? outcome}</bdi>
          </li>
        );
      })}
    </ol>
  );
}

export function StepDetail({ taskId, row }: { taskId: string; row: StepRow }): VNode {
  const whole = useSignal<StepRow | undefined>(undefined);
  const problem = useSignal('');
  const step = whole.value?.state === row.state ? whole.value : row;

  async function readWhole(): Promise<void> {
    try {
      whole.value = await read('step', { task: taskId, number: String(row.number) });
    } catch (error) {
      problem.value = `The rest cannot be loaded: ${explain(error)}.`;
    }
  }

  return (
    <div class="detail">
      <dl class="facts">
        <Fact name="Began">
          <Clock at={step.beganAt} />
        </Fact>
        {step.turn !== undefined && <Fact name="Turn">{step.turn}</Fact>}
        {step.kind === 'step' && <Fact name="Attempts">{number(step.attempts)}</Fact>}
        {step.kind === 'step' && <Fact name="Idempotent">{step.idempotent ? 'yes' : 'no'}</Fact>}
        {Object.entries(TOKENS).map(([kind, name]) => {
          const count = step.tokens?.[kind];
          return (
            !!count && (
              <Fact key={kind} name={name}>
                {number(count)}
              </Fact>
            )
          );
        })}
      </dl>
      {step.tries && <Attempts {...step} />}
      <Value name="Question" text={step.question} />
      <Value name="Arguments" text={step.arguments && laidOut(step.arguments)} />
      <Value name="Result" text={step.result && laidOut(step.result)} />
      {step.chain ? <Causes chain={step.chain} /> : <Value name="Error" text={step.error} />}
      {step.isCut && (
        <button class="more" onClick={() => void readWhole()}>
          Show all of it
        </button>
      )}
      {step.isCut && problem.value && <p class="problem">{problem.value}</p>}
    </div>
  );
}
