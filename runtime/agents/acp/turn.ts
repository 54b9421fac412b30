import type { Turn } from '../../agent.js';
import { dataIn } from '../json-in-words.js';
import { type Answer, runPrompt } from './prompt-run.js';
import type { AcpSettings } from './options.js';
import { SubagentCalls } from './subagent-calls.js';

async function converse(subagentCalls: SubagentCalls, settings: AcpSettings): Promise<Answer> {
  const { turn } = subagentCalls;
  // After a pause, the caller's message is a subagent's answer, and no model may see it.
  const parts = turn.memo === undefined ? turn.message.parts : [{ text: subagentCalls.takeNews() }];
  if (subagentCalls.tools.length === 0) return runPrompt(turn, settings, { parts, mcpServers: [] });

  const { serveTools } = await import('./mcp.js');
  const tools = await serveTools(subagentCalls);
  try {
    return await runPrompt(turn, settings, { parts, mcpServers: [tools.server] });
  } finally {
    tools.close();
    await subagentCalls.stop();
  }
}

export async function takeTurn(turn: Turn, settings: AcpSettings): Promise<unknown> {
  const subagentCalls = new SubagentCalls(turn, settings);
  try {
    await subagentCalls.hearCaller();
    const stillWaiting = subagentCalls.pause();
    if (stillWaiting) return stillWaiting;
    const { text, refused } = await converse(subagentCalls, settings);
    subagentCalls.turn.signal.throwIfAborted();
    if (refused) return turn.reject(text || 'The ACP agent refused.');
    return subagentCalls.pause() ?? (turn.outputSchema ? dataIn(text) : undefined);
  } finally {
    await subagentCalls.close();
  }
}
