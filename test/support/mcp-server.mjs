/** An MCP server on the official SDK. Run as a program it speaks stdio; `mcpServer` serves any transport. */
import { appendFileSync } from 'node:fs';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const text = (said) => ({ content: [{ type: 'text', text: said }] });

export function mcpServer(note) {
  const server = new McpServer({ name: 'test', version: '1.0.0' });
  server.registerTool('shout', { inputSchema: { words: z.string() } }, ({ words }) => {
    note(`shout ${words}`);
    return text(words.toUpperCase());
  });
  server.registerTool('env.names', {}, () => text(Object.keys(process.env).join()));
  server.registerTool('refuse', {}, () => ({ ...text('not today'), isError: true }));
  server.registerTool('flood', {}, () => text('x'.repeat(200_000)));
  server.registerTool('die', {}, () => process.exit(1));
  server.registerTool('hang', {}, ({ signal }) => {
    note('hanging');
    signal.addEventListener('abort', () => note('aborted'));
    return new Promise(() => {});
  });
  return server;
}

if (process.argv[1] === import.meta.filename) {
  const note = (line) => appendFileSync('notes', `${line}\n`);
  note(`pid ${process.pid} ${process.argv.slice(2).join(' ')}`.trim());
  await mcpServer(note).connect(new StdioServerTransport());
}
