/**
 * An ACP agent on the real SDK that does as the last line of its prompt says. Its arguments name
 * its capabilities. It notes what happens to it in the file `events` in its working directory.
 */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { Readable, Writable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { agent, ndJsonStream, PROTOCOL_VERSION, RequestError } from '@agentclientprotocol/sdk';

const has = (capability) => process.argv.includes(capability);
const note = (event) => appendFileSync('events', `${JSON.stringify(event)}\n`);
const promptsOf = (sessionId) => JSON.parse(readFileSync(`${sessionId}.session`, 'utf8'));
const chunk = (text) => ({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
let mcpServers;
let isLoggedIn = !has('locked') && !has('locked-prompt');
const canceled = {};
canceled.promise = new Promise((resolve) => (canceled.resolve = resolve));

/** Two processes that ignore TERM and hold its output open, one of them in a group of its own. */
async function startGrandchildren() {
  for (const detached of [false, true]) {
    const script = 'trap "" TERM; echo >&3; exec sleep 120';
    const child = spawn('sh', ['-c', script], { detached, stdio: ['ignore', 1, 2, 'pipe'] });
    await once(child.stdio[3], 'data');
    child.stdio[3].destroy();
    child.unref();
    note({ pid: child.pid });
  }
}

async function connectTools() {
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
  const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js');
  const [{ command, args, env: variables }] = mcpServers;
  const env = Object.fromEntries(variables.map(({ name, value }) => [name, value]));
  const transport = new StdioClientTransport({ command, args, env });
  const tools = new Client({ name: 'acp-agent', version: '1' });
  await tools.connect(transport);
  // An untidy agent stays behind with its MCP server, and it takes the server seconds to end them.
  if (!has('untidy')) process.stdin.once('end', () => void tools.close());
  note({ pid: transport.pid, env, tools: (await tools.listTools()).tools });
  return async (name, input) => {
    const { content, isError } = await tools.callTool({ name, arguments: input });
    note({ told: content[0].text });
    return (isError ? 'error: ' : '') + content[0].text;
  };
}

function checkLogin(where) {
  if (!isLoggedIn && has(where)) throw RequestError.authRequired();
}

async function prompted({ params: { sessionId, prompt }, client }) {
  checkLogin('locked-prompt');
  const update = (update) => client.notify('session/update', { sessionId, update });
  const say = (text) => update(chunk(text));
  const order = prompt.findLast((block) => block.text?.startsWith('/'));
  const isVerdict = prompt.at(-1).text?.includes('to ask the user');
  // Whatever the user said, it goes on with the commands that are in its file.
  const text = order?.text ?? (isVerdict ? '/run' : `/say ${prompt.at(-1).text}`);
  const [verb, ...words] = text.slice(1).split(' ');
  const earlier = promptsOf(sessionId);
  writeFileSync(`${sessionId}.session`, JSON.stringify([...earlier, text]));
  note({ prompt });

  /** Asks to run a command, which only an update names, and runs it if it may. */
  async function execute(command) {
    const toolCallId = randomUUID();
    const tell = (fields) => update({ sessionUpdate: 'tool_call_update', toolCallId, ...fields });
    await tell({ sessionUpdate: 'tool_call', title: 'Shell', kind: 'execute' });
    await tell({ rawInput: { command }, content: [{ type: 'terminal', terminalId: toolCallId }] });
    const { outcome } = await permission({ toolCallId });
    note({ answered: `${command} ${outcome.optionId ?? outcome.outcome}` });
    if (outcome.outcome === 'cancelled') return false;
    if (outcome.optionId === 'allow_once') {
      await setTimeout(50);
      note({ ran: canceled.done ? `half of ${command}` : command });
    }
    await tell({ status: outcome.optionId === 'allow_once' ? 'completed' : 'failed' });
    return true;
  }

  function permission(toolCall) {
    const kinds = ['allow_always', 'allow_once', 'reject_always', 'reject_once'];
    const options = kinds.map((kind) => ({ kind, name: kind, optionId: kind }));
    return client.request('session/request_permission', { sessionId, toolCall, options });
  }

  const verbs = {
    /** Each line of the file `commands` in turn, and the words of a line side by side. */
    async run() {
      for (const line of readFileSync('commands', 'utf8').split('\n')) {
        if ((await Promise.all(line.split(' ').map(execute))).every(Boolean)) continue;
        if (has('deaf')) await new Promise(() => {});
        if (has('touchy')) throw new Error('aborted');
        return { stopReason: 'cancelled' };
      }
      await say('Finished');
    },
    async both() {
      await (
        await connectTools()
      )(words[0], { task: 'deploy' });
      await execute('rm');
    },
    vague: async () => say((await permission({ toolCallId: '1' })).outcome.optionId),
    async messages() {
      for (const [messageId, piece] of words.map((word) => word.split(':'))) {
        await update({ ...chunk(piece), messageId });
      }
    },
    say: () => say(words.join(' ')),
    recall: () => say(earlier.join(', ')),
    env: () => say(JSON.stringify({ cwd: process.cwd(), env: process.env })),
    stop: () => ({ stopReason: words[0] }),
    spend: () => ({ stopReason: 'end_turn', usage: JSON.parse(words[0]) }),
    spawn: startGrandchildren,
    /** Each word is `subagent:task`, or `answer:text` for the question that came back last. */
    async delegate() {
      const call = await connectTools();
      let told;
      for (const [name, task] of words.map((word) => word.split(':'))) {
        told = await (name === 'answer'
          ? call('answer_subagent', { question_id: JSON.parse(told).question_id, answer: task })
          : call(name, task === 'data' ? { task, final_schema: { type: 'object' } } : { task }));
      }
      await say(told);
    },
    error() {
      throw RequestError.internalError({ details: `bad key ${process.env.MODEL_PASS}` });
    },
    async work() {
      await say('Let me ');
      await say('look.');
      await update({ ...chunk('hmm'), sessionUpdate: 'agent_thought_chunk' });
      await update({ sessionUpdate: 'tool_call', toolCallId: '1', title: 'Read a.txt' });
      await update({ sessionUpdate: 'tool_call_update', toolCallId: '1', status: 'failed' });
      await say('Done.');
    },
    async ask() {
      const call = { toolCallId: '1', title: 'Do it', kind: words[0] };
      await update({ sessionUpdate: 'tool_call', ...call });
      const { outcome } = await permission({ toolCallId: '1' });
      await say(outcome.optionId);
    },
    async wait() {
      await say('waiting');
      await canceled.promise;
      return { stopReason: 'cancelled' };
    },
    async hang() {
      process.on('SIGTERM', () => {});
      await startGrandchildren();
      await say('hanging');
      await setTimeout(120_000);
    },
    async die() {
      await startGrandchildren();
      console.error(`out of memory with ${process.env.MODEL_PASS}`);
      process.exit(3);
    },
  };
  return (await verbs[verb]()) ?? { stopReason: 'end_turn' };
}

note({ pid: process.pid });
agent()
  .onRequest('initialize', () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: {
      loadSession: has('load'),
      sessionCapabilities: has('resume') ? { resume: {} } : {},
      promptCapabilities: { image: has('image') },
    },
    authMethods: [
      { id: 'key', name: 'A key' },
      { id: 'expired', name: 'An old key' },
      { id: 'tui', name: 'In a terminal', type: 'terminal' },
    ],
  }))
  .onRequest('authenticate', ({ params: { methodId } }) => {
    note({ authenticate: methodId });
    if (methodId !== 'key') throw RequestError.internalError('the key has expired');
    isLoggedIn = true;
    return {};
  })
  .onRequest('session/new', ({ params }) => {
    checkLogin('locked');
    ({ mcpServers } = params);
    const sessionId = randomUUID();
    writeFileSync(`${sessionId}.session`, '[]');
    return { sessionId };
  })
  .onRequest('session/resume', ({ params }) => {
    if (existsSync('logged-out')) throw RequestError.authRequired();
    if (has('unserved')) throw RequestError.methodNotFound('session/resume');
    ({ mcpServers } = params);
    promptsOf(params.sessionId);
    return {};
  })
  .onRequest('session/load', async ({ params: { sessionId }, client }) => {
    for (const text of promptsOf(sessionId)) {
      await client.notify('session/update', { sessionId, update: chunk(`replayed ${text}`) });
    }
  })
  .onRequest('session/prompt', prompted)
  .onNotification('session/cancel', () => {
    note({ canceled: true });
    canceled.done = true;
    canceled.resolve();
  })
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
