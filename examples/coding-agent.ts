/**
 * Serves a coding agent that speaks the Agent Client Protocol, as a reviewer of the current folder:
 * it may read and search, and any other request for permission is denied.
 *
 * npm install @agentclientprotocol/sdk
 * export TROUPE_SECRET=$(openssl rand -hex 32)
 * CODER='qwen --acp' CODER_ENV='OPENAI_API_KEY' troupe serve examples/coding-agent.ts
 */
import { acpAgent } from 'a2a-troupe';

const wordsIn = (variable: string): string[] => process.env[variable]?.match(/\S+/g) ?? [];

const [command, ...args] = wordsIn('CODER');
if (!command) throw new Error("set CODER to the coding agent's command, such as 'qwen --acp'");

export default acpAgent({
  description: 'Reviews the code in this folder, and answers questions about it',
  command,
  args,
  env: wordsIn('CODER_ENV'),
  permissions: ['read', 'search'],
});
