import {
  createMCPClient,
  type MCPClient,
  type MCPClientConfig,
  type MCPTransport,
} from '@ai-sdk/mcp';
import { Experimental_StdioMCPTransport as StdioTransport } from '@ai-sdk/mcp/mcp-stdio';
import type { ToolSet } from 'ai';
import { A2AConfigError, messageOf, propertyOf, quote } from '../../../machines/protocol/errors.js';
import type { Secrets } from '../../services/secrets.js';
import { secretIn, variablesFor } from '../variables.js';
import type { ToolOutput } from './transcript.js';
import type { OfferContext, Offers } from './offer.js';
import type { McpServer } from './profile.js';

/** Long enough for `npx` to install the server first. */
const START_TIMEOUT_MS = 60_000;

type Connection = { client: MCPClient; tools: ToolSet };

function transportsTo(server: McpServer, secrets: Secrets): () => MCPClientConfig['transport'] {
  const { command, args, cwd, url = '', tokenEnv } = server;
  const env = variablesFor(server.env);
  if (command) return () => new StdioTransport({ command, args, cwd, env });
  const token = tokenEnv && secretIn(tokenEnv, 'its token', secrets);
  const headers = { ...server.headers, ...(token && { Authorization: `Bearer ${token}` }) };
  return () => ({ type: 'http', url, headers, redirect: 'error' });
}

/**
 * The client neither tells a server that a call was aborted nor tells us that the server has gone,
 * and it exports no HTTP transport to wrap. So this reaches for the one that it holds.
 */
function watch(client: MCPClient, onClose: () => void): void {
  const transport = propertyOf(client, 'transport') as MCPTransport;
  const [send, closed] = [transport.send.bind(transport), transport.onclose];
  transport.onclose = () => (onClose(), closed?.());
  transport.send = (message, options) => {
    const params = { requestId: propertyOf(message, 'id') };
    options?.signal?.addEventListener('abort', () => {
      send({ jsonrpc: '2.0', method: 'notifications/cancelled', params }).catch(() => {});
    });
    return send(message, options);
  };
}

/** Plain text where there is nothing else, since some providers take no more than that. */
function plainest(output: ToolOutput, failed: boolean): ToolOutput {
  if (output.type !== 'content') return output;
  const texts = output.value.flatMap((part) => (part.type === 'text' ? [part.text] : []));
  if (!failed && texts.length < output.value.length) return output;
  return { type: failed ? 'error-text' : 'text', value: texts.join('\n') };
}

function reasonOf(error: unknown): string {
  const cause = propertyOf(error, 'cause');
  return messageOf(error) + (cause ? ` (${messageOf(cause)})` : '');
}

/** One MCP server. All tasks share one connection, which is made when a call needs it. */
export class McpTools {
  readonly #name: string;
  readonly #wanted?: string[];
  readonly #newTransport: () => MCPClientConfig['transport'];
  #connection?: Promise<Connection>;

  constructor(name: string, server: McpServer, secrets: Secrets) {
    this.#name = name;
    this.#wanted = server.tools;
    this.#newTransport = transportsTo(server, secrets);
  }

  /** Lists the tools and hangs up, so that a start that fails later on leaves no process. */
  async offers(): Promise<Offers> {
    const { tools } = await this.#connected().finally(() => this.close());
    return (this.#wanted ?? Object.keys(tools)).map((name) => {
      const tool = tools[name];
      if (!tool) {
        const known = Object.keys(tools).join(', ');
        throw new A2AConfigError(`it has no tool ${quote(name)}, only ${known}`);
      }
      const { description, inputSchema } = tool;
      return [
        name.replace(/[^\w-]/g, '_'),
        { description, inputSchema, run: (input, context) => this.#callTool(name, input, context) },
      ];
    });
  }

  async close(): Promise<void> {
    const connection = this.#connection;
    this.#connection = undefined;
    await connection?.then(({ client }) => client.close()).catch(() => {});
  }

  #connected(): Promise<Connection> {
    const forget = (): void => {
      if (this.#connection === connection) this.#connection = undefined;
    };
    const connection = (this.#connection ??= this.#connect(forget));
    connection.catch(forget);
    return connection;
  }

  async #connect(onClose: () => void): Promise<Connection> {
    let client: MCPClient | undefined;
    let timer: NodeJS.Timeout | undefined;
    try {
      client = await createMCPClient({
        transport: this.#newTransport(),
        clientName: 'troupe',
        initializationOptions: { timeout: START_TIMEOUT_MS },
      });
      watch(client, onClose);
      timer = setTimeout(() => void client?.close(), START_TIMEOUT_MS);
      return { client, tools: (await client.tools()) as ToolSet };
    } catch (error) {
      await client?.close();
      throw new Error(`no connection could be made: ${reasonOf(error)}`, { cause: error });
    } finally {
      clearTimeout(timer);
    }
  }

  async #callTool(name: string, input: unknown, context: OfferContext): Promise<ToolOutput> {
    const { toolCallId, abortSignal: ofTurn } = context;
    // Its own signal, or a later cancel would be announced for calls that are long over.
    const own = new AbortController();
    const abort = (): void => own.abort();
    ofTurn.addEventListener('abort', abort);
    try {
      const tool = (await this.#connected()).tools[name];
      if (!tool?.execute || !tool.toModelOutput) throw new Error(`it no longer has ${name}`);
      const options = { toolCallId, messages: [], abortSignal: own.signal };
      const output: unknown = await tool.execute(input, options);
      const converted = await tool.toModelOutput({ toolCallId, input, output });
      return plainest(converted, propertyOf(output, 'isError') === true);
    } catch (error) {
      // A server that was restarted no longer knows our session.
      if ([400, 404].includes(Number(propertyOf(error, 'statusCode')))) await this.close();
      throw new Error(`the MCP server ${this.#name} failed: ${reasonOf(error)}`, { cause: error });
    } finally {
      ofTurn.removeEventListener('abort', abort);
    }
  }
}
