import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { McpServerStdio } from '@agentclientprotocol/sdk';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';
import type { JsonObject } from '../../../machines/a2a.js';
import type { Subagent } from '../subagents/subagent.js';
import type { Delegation, Reply } from './delegation.js';
import { ANSWER_TOOL } from './options.js';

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

const resultOf = ({ text, failed }: Reply): CallToolResult => ({
  content: [{ type: 'text', text }],
  isError: failed,
});

function toolsFor(subagents: Subagent[], delegation: Delegation): McpServer {
  const server = new McpServer({ name: NAME, version: '1' });
  for (const { name, description } of subagents) {
    server.registerTool(
      name,
      {
        description: `Hands a task to a subagent: ${description}`,
        inputSchema: {
          task: z.string().min(1).describe('All that it needs to know. It sees nothing else.'),
          final_schema: z.looseObject({}).optional().describe('A JSON Schema, to get data back'),
        },
      },
      async ({ task, final_schema: schema }, { signal }) =>
        resultOf(await delegation.delegate(name, task, schema as JsonObject | undefined, signal)),
    );
  }
  server.registerTool(
    ANSWER_TOOL,
    {
      description: "Answers a subagent's question, and lets it carry on.",
      inputSchema: { question_id: z.string(), answer: z.string().min(1) },
    },
    async ({ question_id: id, answer }, { signal }) =>
      resultOf(await delegation.answer(id, answer, signal)),
  );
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
  subagents: Subagent[],
  delegation: Delegation,
): Promise<{ server: McpServerStdio; close(): void }> {
  const token = randomBytes(32).toString('hex');
  const sockets = new Set<Socket>();
  const listener = createServer((socket) => {
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
    askForToken(socket, token, () => {
      const tools = toolsFor(subagents, delegation);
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
