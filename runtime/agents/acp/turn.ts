import type { Ending, Turn } from '../../agent.js';
import { dataIn } from '../json-in-words.js';
import { Consent, type Consents } from './consent.js';
import { type Answer, type Prompt, runPrompt } from './prompt-run.js';
import type { AcpSettings } from './options.js';
import { SubagentCalls } from './subagent-calls.js';

async function converse(
  subagentCalls: SubagentCalls,
  settings: AcpSettings,
  prompt: Omit<Prompt, 'mcpServers'>,
): Promise<Answer> {
  const { turn } = subagentCalls;
  await turn.checkBudget();
  if (subagentCalls.tools.length === 0)
    return runPrompt(turn, settings, { ...prompt, mcpServers: [] });

  const { serveTools } = await import('./mcp.js');
  const tools = await serveTools(subagentCalls);
  try {
    return await runPrompt(turn, settings, { ...prompt, mcpServers: [tools.server] });
  } finally {
    tools.close();
    await subagentCalls.stop();
  }
}

export async function takeTurn(turn: Turn, settings: AcpSettings): Promise<unknown> {
  const subagentCalls = new SubagentCalls(turn, settings);
  const { consents } = (turn.memo ?? {}) as { consents?: Consents };
  const consent = new Consent(consents);
  const pause = (): Ending | undefined =>
    subagentCalls.pause(consent.question, { consents: consent.consents });
  try {
    // Children are asked about first, and one yes must not answer two requests.
    const verdict = subagentCalls.isWaiting ? undefined : consent.hear(turn.message.parts);
    await subagentCalls.hearCaller();
    const stillWaiting = pause();
    if (stillWaiting) return stillWaiting;
    // After a pause, the caller's message may be a subagent's answer, and no model may see it.
    const news = [...subagentCalls.takeNews(), verdict ?? [], 'Carry on with your task.'].flat();
    const parts = turn.memo === undefined ? turn.message.parts : [{ text: news.join('\n\n') }];
    const { text, refused } = await converse(subagentCalls, settings, { parts, consent });
    subagentCalls.turn.signal.throwIfAborted();
    if (refused) return turn.reject(text || 'The ACP agent refused.');
    return pause() ?? (turn.outputSchema ? dataIn(text) : undefined);
  } finally {
    await subagentCalls.close();
  }
}
