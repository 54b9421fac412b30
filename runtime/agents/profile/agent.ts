import { A2AConfigError, messageOf } from '../../../machines/protocol/errors.js';
import type { Secrets } from '../../services/secrets.js';
import type { Agent } from '../../agent.js';
import { Delegation } from '../subagents/delegation.js';
import { isInDoubt, type Subagent, UnknownOutcome } from '../subagents/subagent.js';
import { blaming } from './blame.js';
import { ARTIFACT_TOOLS, ASK_TOOL } from './built-in-tools.js';
import { type Transcript, pausedChildrenOf } from './transcript.js';
import type { McpTools } from './mcp.js';
import { ModelTurn } from './model-turn.js';
import { modelOf } from './model.js';
import { offerOf, type Offers, subagentOffer } from './offer.js';
import type { ModelProfile } from './profile.js';
import { Toolbox } from './toolbox.js';

/** What the model cannot take, its provider refuses. */
const INPUT_MODES = ['text/plain', 'application/json', 'image/*', 'application/pdf', '*/*'];

/** Makes an agent of a model profile. Whatever is wrong with the profile is found here. */
export async function modelAgent(
  profile: ModelProfile,
  subagents: Subagent[],
  secrets: Secrets,
): Promise<Agent> {
  if (!profile.history && (profile.maxHistoryTokens || profile.summarizeHistory)) {
    throw new A2AConfigError('a budget or a summary for the history needs history: true');
  }
  const model = await modelOf(profile, secrets);
  const delegation = new Delegation(subagents);
  const servers: McpTools[] = [];
  const offers: Offers = [];
  for (const [name, tool] of Object.entries(profile.tools ?? {})) {
    offers.push([name, await blaming(`tool ${name}`, () => offerOf(tool))]);
  }
  for (const [name, settings] of Object.entries(profile.mcp ?? {})) {
    const { McpTools } = await import('./mcp.js');
    await blaming(`MCP server ${name}`, async () => {
      const server = new McpTools(name, settings, secrets);
      servers.push(server);
      offers.push(...(await server.offers()));
    });
  }
  offers.push(...delegation.tools.map(subagentOffer));
  // A profile that can have no large result gets no tools for one: its model may not take tools.
  if (offers.length > 0) offers.push(...ARTIFACT_TOOLS);
  if (profile.ask) offers.push(ASK_TOOL);
  const approve = (profile.approve ?? []).flatMap((entry) => {
    const { tool: name, role } = typeof entry === 'string' ? { tool: entry } : entry;
    const offered = servers.flatMap((server) => server.offeredAs(name));
    // Another tool may have that very name.
    const isItself = offered.length === 0 || offers.some(([one]) => one === name);
    return (isItself ? [name, ...offered] : offered).map((tool) => ({ tool, role }));
  });
  const toolbox = new Toolbox(offers, approve);

  return {
    description: profile.description,
    inputModes: INPUT_MODES,
    resumable: profile.resumable,
    requireRole: profile.requireRole,
    run: (turn) =>
      new ModelTurn({ profile, model, toolbox, delegation, secrets }, turn)
        .run()
        .catch((error: unknown) => {
          const Failure = isInDoubt(error) ? UnknownOutcome : Error;
          throw new Failure(secrets.redact(messageOf(error)), { cause: error });
        }),
    abandon: (memo) => delegation.abandon(pausedChildrenOf(memo as unknown as Transcript)),
    close: () => Promise.all(servers.map((server) => server.close())),
  };
}
