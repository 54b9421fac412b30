import type { Turn } from '../../agent.js';
import { dataIn } from '../json-in-words.js';
import { type Answer, ask } from './exchange.js';
import type { AcpSettings } from './options.js';
import { SubagentCalls } from './subagent-calls.js';

async function converse(calls: SubagentCalls, settings: AcpSettings): Promise<Answer> {
  const { turn } = calls;
  // After a pause, the caller's message is a subagent's answer, and no model may see it.
  const parts = turn.memo === undefined ? turn.message.parts : [{ text: calls.takeNews() }];
  if (calls.tools.length === 0) return ask(turn, settings, { parts, mcpServers: [] });

  const { serveTools } = await import('./mcp.js');
  const tools = await serveTools(calls);
  try {
    return await ask(turn, settings, { parts, mcpServers: [tools.server] });
  } finally {
    tools.close();
    await calls.stop();
  }
}

export async function takeTurn(turn: Turn, settings: AcpSettings): Promise<unknown> {
  const calls = new SubagentCalls(turn, settings);
  try {
    await calls.hearCaller();
    const stillWaiting = calls.pause();
    if (stillWaiting) return stillWaiting;
    const { text, refused } = await converse(calls, settings);
    calls.turn.signal.throwIfAborted();
    if (refused) return turn.reject(text || 'The ACP agent refused.');
    return calls.pause() ?? (turn.outputSchema ? dataIn(text) : undefined);
  } finally {
    await calls.close();
  }
}
