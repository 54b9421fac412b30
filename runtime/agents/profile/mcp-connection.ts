import {
  createMCPClient,
  type JSONRPCMessage,
  type ListToolsResult,
  type MCPClient,
  type MCPTransport,
} from '@ai-sdk/mcp';
import { messageOf, propertyOf } from '../../../machines/protocol/errors.js';
import { UnknownOutcome } from '../subagents/subagent.js';

/** Long enough for `npx` to install the server first. */
const START_TIMEOUT_MS = 60_000;

export type McpTool = ListToolsResult['tools'][number];

interface Call {
  resolve(result: Record<string, unknown>): void;
  reject(error: unknown): void;
}

async function toolsOf(client: MCPClient): Promise<McpTool[]> {
  const options = { signal: AbortSignal.timeout(START_TIMEOUT_MS) };
  let page = await client.listTools({ options });
  const tools = [...page.tools];
  while (page.nextCursor) {
    page = await client.listTools({ params: { cursor: page.nextCursor }, options });
    tools.push(...page.tools);
  }
  return tools;
}

/**
 * One session with an MCP server. The AI SDK's client opens it, lists the tools and answers pings.
 * Calls go round that client, which refuses a result with audio in it, tells no server of a cancel,
 * and reports a call that was cut off like one that failed.
 */
export class McpConnection {
  /** The server's tools, once the session is open. */
  readonly opened: Promise<McpTool[]>;
  readonly #transport: MCPTransport;
  readonly #onClose: () => void;
  readonly #calls = new Map<unknown, Call>();
  #callCount = 0;
  #retired = false;

  constructor(transport: MCPTransport, onClose: () => void) {
    this.#transport = transport;
    this.#onClose = onClose;
    this.opened = this.#open().catch(async (error: unknown) => {
      await this.close();
      throw new Error(`no connection could be made: ${messageOf(error)}`, { cause: error });
    });
  }

  /** Has no time limit. Throws `UnknownOutcome` if the call may have arrived and has no answer. */
  async call(name: string, input: unknown, signal: AbortSignal): Promise<Record<string, unknown>> {
    await this.opened;
    signal.throwIfAborted();
    // Text, so that it is none of the client's own ids, which are numbers.
    const id = `call-${++this.#callCount}`;
    const cancel = (): void => {
      this.#calls.get(id)?.reject(signal.reason);
      const params = { requestId: id };
      this.#transport
        .send({ jsonrpc: '2.0', method: 'notifications/cancelled', params })
        .catch(() => {});
    };
    signal.addEventListener('abort', cancel);
    try {
      return await new Promise((resolve, reject) => {
        this.#calls.set(id, { resolve, reject });
        const params = { name, arguments: input };
        this.#transport
          .send({ jsonrpc: '2.0', id, method: 'tools/call', params }, { signal })
          .catch(reject);
      });
    } finally {
      signal.removeEventListener('abort', cancel);
      this.#calls.delete(id);
      if (this.#retired) this.retire();
    }
  }

  /** Closes once the calls under way have ended, since their answers can still come. */
  retire(): void {
    this.#retired = true;
    if (this.#calls.size === 0) void this.close();
  }

  async close(): Promise<void> {
    this.#onClose();
    await this.#transport.close().catch(() => {});
  }

  async #open(): Promise<McpTool[]> {
    const transport = this.#transport;
    const client = await createMCPClient({
      transport,
      clientName: 'troupe',
      initializationOptions: { timeout: START_TIMEOUT_MS },
    });
    const { onmessage: toClient, onclose: tellClient } = transport;
    transport.onmessage = (message) => {
      if (!this.#settle(message)) toClient?.(message);
    };
    transport.onclose = () => {
      this.#onClose();
      for (const call of this.#calls.values()) {
        call.reject(new UnknownOutcome('the connection closed'));
      }
      tellClient?.();
    };
    return toolsOf(client);
  }

  /** Says whether the message was the answer to a call. */
  #settle(message: JSONRPCMessage): boolean {
    const call = this.#calls.get(propertyOf(message, 'id'));
    if (!call || 'method' in message) return false;
    if ('error' in message) call.reject(new Error(message.error.message));
    else call.resolve(message.result);
    return true;
  }
}
