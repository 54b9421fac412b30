import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { McpServerStdio } from '@agentclientprotocol/sdk';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import type { SubagentCalls } from './subagent-calls.js';

const NAME = 'subagents';
const LOOPBACK = '127.0.0.1';

/**
 * Stdio is the one MCP transport that every ACP agent must support. So the agent starts this
 * program, which shows the token and then only joins its input and output to our socket.
 */
const BRIDGE = `
const socket = require('node:net').connect(Number(process.env.TROUPE_MCP_PORT), '${LOOPBACK}');
socket.write(process.env.TROUPE_MCP_TOKEN);
process.stdin.pipe(socket).on('close', () => process.stdin.destroy()).pipe(process.stdout);
`;

function serverFor(subagentCalls: SubagentCalls): McpServer {
  const server = new McpServer({ name: NAME, version: '1' });
  for (const tool of subagentCalls.tools) {
    const { name, description, inputSchema } = tool;
    server.registerTool(name, { description, inputSchema }, async (input, { signal }) => {
      const { text, failed } = await subagentCalls.callTool(tool, input, signal);
      return { content: [{ type: 'text', text }], isError: failed };
    });
  }
  return server;
}

/** Calls `admit` if the first bytes on the socket are the token, and hangs up if not. */
function askForToken(socket: Socket, token: string, admit: () => void): void {
  socket.on('readable', function check() {
    const shown = socket.read(token.length) as Buffer | null;
    if (!shown) return;
    socket.off('readable', check);
    if (shown.length === token.length && timingSafeEqual(shown, Buffer.from(token))) admit();
    else socket.destroy();
  });
}

/** Offers the subagents as MCP tools, on a port and under a token that last for one turn. */
export async function serveTools(
  subagentCalls: SubagentCalls,
): Promise<{ server: McpServerStdio; close(): void }> {
  const token = randomBytes(32).toString('hex');
  const sockets = new Set<Socket>();
  const listener = createServer((socket) => {
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
    askForToken(socket, token, () => {
      const tools = serverFor(subagentCalls);
      socket.on('close', () => void tools.close());
      void tools.connect(new StdioServerTransport(socket, socket));
    });
  });
  await once(listener.listen(0, LOOPBACK), 'listening');
  const { port } = listener.address() as AddressInfo;
  const env = [
    { name: 'TROUPE_MCP_PORT', value: String(port) },
    { name: 'TROUPE_MCP_TOKEN', value: token },
  ];
  return {
    server: { name: NAME, command: process.execPath, args: ['-e', BRIDGE], env },
    close() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
