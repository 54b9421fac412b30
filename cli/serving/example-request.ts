import { shellWord } from '../../storage/shell.js';
import { DEFAULT_API_KEY_HEADER, DEFAULT_USERNAME } from '../../transport/auth/credential.js';
import type { Backend } from '../../transport/http/exchange.js';
import type { Settings } from '../../transport/server/settings.js';

function credentialArguments({ auth }: Settings): string {
  if (typeof auth !== 'object') return '';
  if (auth.scheme === 'basic') return ` -u ${shellWord(auth.username ?? DEFAULT_USERNAME)}`;
  if (auth.scheme === 'bearer') return ' -H "Authorization: Bearer $SECRET"';
  if (auth.scheme === 'jwt') return ' -H "Authorization: Bearer $JWT"';
  return ` -H ${shellWord(`${auth.header ?? DEFAULT_API_KEY_HEADER}: `)}"$SECRET"`;
}

/** A curl command that streams the first example of the agent's skills. */
export function exampleRequest(url: string, { agent, settings }: Backend): string {
  const text = agent.skills?.flatMap((skill) => skill.examples ?? [])[0] ?? 'Hello';
  const message = { messageId: `try-${Date.now()}`, role: 'ROLE_USER', parts: [{ text }] };
  const request = { jsonrpc: '2.0', id: 1, method: 'SendStreamingMessage', params: { message } };
  const certificate = settings.tlsClientCa ? ' --cert "$CERT" --key "$KEY"' : '';
  return [
    `curl -sSN ${shellWord(url + settings.rpcPath)}${certificate}${credentialArguments(settings)}`,
    "-H 'Content-Type: application/json' -H 'A2A-Version: 1.0'",
    `-d ${shellWord(JSON.stringify(request))}`,
  ].join(' ');
}
