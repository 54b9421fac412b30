import type { VNode } from 'preact';
import type { Thrown } from '../../../../machines/step-log.js';
import { Copy } from '../content/files.js';

/** A place in Node, in Troupe or in a library is seldom the one to mend. */
const FOREIGN = /(^|[( ])(node:|index \d)|<anonymous>\)?$|[/\\](node_modules|dist[/\\]chunks)[/\\]/;

const typeOf = ({ name, code }: Thrown): string =>
  code === undefined ? name : `${name} (${code})`;

function asText(chain: Thrown[]): string {
  return chain
    .map((error) => [`${typeOf(error)}: ${error.message}`, ...error.stack].join('\n    at '))
    .join('\nCaused by: ');
}

function Cause({ error, isFirst }: { error: Thrown; isFirst: boolean }): VNode {
  const own = error.stack.find((frame) => !FOREIGN.test(frame));
  return (
    <details class="cause">
      <summary>
        {!isFirst && <span class="quiet">Caused by </span>}
        <b>{typeOf(error)}</b>: <bdi>{error.message}</bdi>
        {own && <span class="place">at {own}</span>}
      </summary>
      <ol>
        {error.stack.map((frame, index) => (
          <li key={index} class={FOREIGN.test(frame) ? 'quiet' : undefined}>
            at {frame}
          </li>
        ))}
        {error.stack.length === 0 && <li class="quiet">It has no stack.</li>}
      </ol>
    </details>
  );
}

/** What was thrown and what caused it. Each shows the agent's own line, and unfolds to its stack. */
export function Causes({ chain }: { chain: Thrown[] }): VNode {
  return (
    <div class="causes">
      <div>
        {chain.map((error, index) => (
          <Cause key={index} error={error} isFirst={index === 0} />
        ))}
      </div>
      <Copy text={() => asText(chain)} />
    </div>
  );
}
