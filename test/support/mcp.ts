import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { vi } from 'vitest';
import { folder, ROOT } from './files.js';
import { mcpServer } from './mcp-server.mjs';
import { listen } from './peers.js';

export function overStdio(more = {}) {
  const cwd = folder();
  const args = [join(ROOT, 'test', 'support', 'mcp-server.mjs')];
  return {
    mcp: { test: { command: process.execPath, args, cwd, ...more } },
    notes: () => readFileSync(join(cwd, 'notes'), 'utf8').trim().split('\n'),
  };
}

/** `tools` adds to the usual ones, and the other options are for the official transport. */
export async function overHttp({ tools = (_server) => {}, ...options }: any = {}) {
  vi.stubEnv('MCP_TOKEN', 'open-sesame');
  const notes: string[] = [];
  const sessions = new Map();
  /** With a status, a gateway in front of the server answers instead. */
  const gateway = { status: 0 };
  async function newSession() {
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      ...options,
    });
    const mcp = mcpServer((line) => notes.push(line));
    tools(mcp);
    await mcp.connect(transport);
    return transport;
  }
  async function respond(request, response) {
    if (gateway.status) return response.writeHead(gateway.status).end();
    if (request.headers.authorization !== 'Bearer open-sesame')
      return response.writeHead(401).end();
    const id = request.headers['mcp-session-id'];
    const transport = id ? sessions.get(id) : await newSession();
    return transport ? transport.handleRequest(request, response) : response.writeHead(404).end();
  }
  const server = createServer((...exchange) => void respond(...exchange));
  const { url: origin, close: kill } = await listen(server);
  const url = `${origin}/mcp`;
  const mcp = { test: { url, tokenEnv: 'MCP_TOKEN' } };
  const cut = () => server.closeAllConnections();
  return { mcp, notes: () => notes, sessions, gateway, url, kill, cut };
}

/** A server with a tool, `give`, that has this result. */
export const giving = (result: object) =>
  overHttp({ tools: (server) => server.registerTool('give', {}, () => result) });

export const pngOf = (bytes: number): string =>
  Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex')], bytes).toString('base64');
