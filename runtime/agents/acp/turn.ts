import type { Turn } from '../../agent.js';
import { dataIn } from '../json-in-words.js';
import { Delegation } from './delegation.js';
import { type Answer, ask } from './exchange.js';
import type { AcpSettings } from './options.js';

async function converse(delegation: Delegation, settings: AcpSettings): Promise<Answer> {
  const { turn } = delegation;
  // After a pause, the caller's message is a subagent's answer, and no model may see it.
  const parts = turn.memo === undefined ? turn.message.parts : [{ text: delegation.takeNews() }];
  if (settings.subagents.length === 0) return ask(turn, settings, { parts, mcpServers: [] });

  const { serveTools } = await import('./mcp.js');
  const tools = await serveTools(settings.subagents, delegation);
  try {
    return await ask(turn, settings, { parts, mcpServers: [tools.server] });
  } finally {
    tools.close();
    await delegation.stopCalls();
  }
}

export async function takeTurn(turn: Turn, settings: AcpSettings): Promise<unknown> {
  const delegation = new Delegation(turn, settings.subagents);
  try {
    await delegation.hearCaller();
    if (delegation.waitsForCaller) return delegation.pause();
    const { text, refused } = await converse(delegation, settings);
    delegation.turn.signal.throwIfAborted();
    if (refused) return turn.reject(text || 'The ACP agent refused.');
    if (delegation.waitsForCaller) return delegation.pause();
    return turn.outputSchema ? dataIn(text) : undefined;
  } finally {
    await delegation.close();
  }
}
