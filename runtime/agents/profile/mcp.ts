import { createHash } from 'node:crypto';
import type { MCPTransport } from '@ai-sdk/mcp';
import { Experimental_StdioMCPTransport as StdioTransport } from '@ai-sdk/mcp/mcp-stdio';
import { jsonSchema, type JSONSchema7 } from 'ai';
import { A2AConfigError, messageOf, quote } from '../../../machines/protocol/errors.js';
import type { Secrets } from '../../services/secrets.js';
import { UnknownOutcome } from '../subagents/subagent.js';
import { secretIn, variablesFor } from '../variables.js';
import { McpConnection, type McpTool } from './mcp-connection.js';
import { HttpTransport, SessionLost } from './mcp-http.js';
import { outputOfResult } from './mcp-results.js';
import type { ToolOutput } from './transcript.js';
import type { Offer, Offers } from './offer.js';
import type { McpServer } from './profile.js';

const MAX_NAME_CHARS = 64;
const DIGEST_CHARS = 8;

function transportsTo(server: McpServer, secrets: Secrets): () => MCPTransport {
  const { command, args, cwd, url = '', tokenEnv } = server;
  const env = variablesFor(server.env);
  if (command) return () => new StdioTransport({ command, args, cwd, env });
  const token = tokenEnv && secretIn(tokenEnv, 'its token', secrets);
  const headers = { ...server.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  return () => new HttpTransport(new URL(url), headers);
}

const plain = (name: string): string => name.replace(/[^\w-]/g, '_');

/** A name that every provider takes. Histories and paused tasks hold it, so the rule must stay. */
function offeredName(name: string, all: string[]): string {
  const clashes = (other: string): boolean => other !== name && plain(other) === plain(name);
  if (name.length <= MAX_NAME_CHARS && (plain(name) === name || !all.some(clashes))) {
    return plain(name);
  }
  const digest = createHash('sha256').update(name).digest('hex').slice(0, DIGEST_CHARS);
  return `${plain(name).slice(0, MAX_NAME_CHARS - DIGEST_CHARS - 1)}_${digest}`;
}

function toolCalled(name: string, tools: McpTool[], prefix = ''): McpTool {
  const tool = tools.find((one) => one.name === name);
  if (tool) return tool;
  const known = tools.map((one) => one.name).join(', ');
  throw new A2AConfigError(`${prefix}it has no tool ${quote(name)}, only ${known}`);
}

function idempotentAmong(tools: McpTool[], setting: McpServer['idempotent']): McpTool[] {
  if (setting !== true) {
    return (setting || []).map((name) => toolCalled(name, tools, 'idempotent: '));
  }
  return tools.filter(({ annotations: hints }) => hints?.idempotentHint || hints?.readOnlyHint);
}

/** One MCP server. All tasks share one connection, which is made when a call needs it. */
export class McpTools {
  readonly #name: string;
  readonly #server: McpServer;
  readonly #newTransport: () => MCPTransport;
  /** With those that are only waiting for their last calls to end. */
  readonly #connections = new Set<McpConnection>();
  #current?: McpConnection;
  /** The server's own names of the tools on offer. */
  #offered: string[] = [];

  constructor(name: string, server: McpServer, secrets: Secrets) {
    this.#name = name;
    this.#server = server;
    this.#newTransport = transportsTo(server, secrets);
  }

  /** Lists the tools and hangs up, so that a start that fails later on leaves no process. */
  async offers(): Promise<Offers> {
    const tools = await this.#connection().opened.finally(() => this.close());
    const idempotent = idempotentAmong(tools, this.#server.idempotent);
    this.#offered = this.#server.tools ?? [...new Set(tools.map(({ name }) => name))];
    return this.#offered.map((name) => {
      const tool = toolCalled(name, tools);
      return [offeredName(name, this.#offered), this.#offerOf(tool, idempotent.includes(tool))];
    });
  }

  /** What the model calls the tools that a name in `approve` can mean. */
  offeredAs(given: string): string[] {
    return this.#offered
      .filter((name) => name === given || plain(name) === given)
      .map((name) => offeredName(name, this.#offered));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#connections].map((connection) => connection.close()));
  }

  #offerOf({ name, description, inputSchema }: McpTool, idempotent: boolean): Offer {
    const schema = { properties: {}, ...inputSchema, additionalProperties: false };
    return {
      description,
      inputSchema: jsonSchema(schema as JSONSchema7),
      idempotent,
      requireRole: this.#server.requireRole,
      run: (input, { abortSignal }) => this.#callTool(name, input, abortSignal),
    };
  }

  #connection(): McpConnection {
    if (this.#current && this.#connections.has(this.#current)) return this.#current;
    const connection: McpConnection = new McpConnection(this.#newTransport(), () =>
      this.#connections.delete(connection),
    );
    this.#connections.add(connection);
    return (this.#current = connection);
  }

  async #callTool(name: string, input: unknown, signal: AbortSignal): Promise<ToolOutput> {
    const connection = this.#connection();
    try {
      return outputOfResult(await connection.call(name, input, signal));
    } catch (cause) {
      if (cause instanceof SessionLost) {
        if (this.#current === connection) this.#current = undefined;
        connection.retire();
      }
      const server = `the MCP server ${this.#name}`;
      if (cause instanceof UnknownOutcome) {
        const problem = `${server} may have run ${name}, but the outcome is unknown`;
        throw new UnknownOutcome(`${problem}: ${messageOf(cause)}`, { cause });
      }
      throw new Error(`${server} failed: ${messageOf(cause)}`, { cause });
    }
  }
}
