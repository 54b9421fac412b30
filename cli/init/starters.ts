/** What `troupe init` writes. */

export interface Starter {
  /** The file to serve, which is one of `sources`. */
  main: string;
  sources: Record<string, string>;
  test: string;
  env: string;
  /** What the files need beyond Troupe. It depends on each, so with npm they are already there. */
  packages: string[];
  /** A message to try. */
  message: string;
}

const AGENT = `import { approvalRequest, defineAgent } from 'a2a-troupe';

/** Stands for an outside service. Like a good one, it does nothing twice for one key. */
export const outbox = new Map<string, string>();

export default defineAgent({
  description: 'Sends a reminder, once you have approved it',
  // After a crash, a reload or a wait, run is called again from its top, and each finished step
  // gives what it recorded. So every effect belongs inside a step.
  resumable: true,
  async run(turn) {
    const { approved } = await turn.ask('approve', approvalRequest('remind', turn.text));
    if (!approved) return turn.reject('Not approved');
    await turn.sleep('wait', 5_000);
    await turn.step('send', ({ key }) => void outbox.set(key, turn.text), { idempotent: true });
    return \`Reminder: \${turn.text}\`;
  },
});
`;

const AGENT_TEST = `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { crashAtEveryStep, testAgent } from 'a2a-troupe/testing';
import reminders, { outbox } from './agent.js';

test('the reminder is sent after a yes and a wait', async () => {
  outbox.clear();
  const agent = await testAgent(reminders);
  const { id, state } = await agent.send('Water the plants');
  assert.equal(state, 'input_required');

  await agent.answer(id, 'yes');
  assert.equal(outbox.size, 0);

  await agent.clock.advance('5s');
  assert.equal((await agent.task(id)).state, 'completed');
  assert.deepEqual([...outbox.values()], ['Water the plants']);
});

// To see this fail, take { idempotent: true } from the step.
test('no crash loses the reminder or sends it twice', async () => {
  await crashAtEveryStep(reminders, async (agent) => {
    outbox.clear();
    const { id } = await agent.send('Water the plants');
    await agent.answer(id, 'yes');
    await agent.clock.advance('5s');
    return outbox;
  });
});
`;

const PROFILE = `profiles:
  notebook:
    description: Takes notes
    # The model is the one that TROUPE_MODEL names, unless you give a model here.
    instructions: Save what you are told as a note, and say that you have.
    resumable: true
    history: true
    tools: ./tools.ts

export: [notebook]
`;

const TOOLS = `import { defineTool } from 'a2a-troupe';
import { z } from 'zod';

/** Stands for an outside service. */
const notes = new Map<string, string>();

export const save_note = defineTool({
  description: 'Saves a note, in place of any with that title',
  inputSchema: z.object({ title: z.string(), text: z.string() }),
  // Saving it twice does no harm, so a call that a crash cuts off is made again.
  idempotent: true,
  execute({ title, text }) {
    notes.set(title, text);
    return \`Saved \${title}\`;
  },
});
`;

const PROFILE_TEST = `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { loadProfile } from 'a2a-troupe';
import { crashAtEveryStep, testAgent } from 'a2a-troupe/testing';
import { MockLanguageModelV3, simulateReadableStream } from 'ai/test';

const usage = {
  inputTokens: { total: 10, noCache: 10, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 5, text: 5, reasoning: 0 },
};

// It answers by what it is asked, and not by counting calls, since a crash can repeat one.
const model = new MockLanguageModelV3({
  async doStream({ prompt }) {
    const input = JSON.stringify({ title: 'Shopping', text: 'Milk' });
    const chunks =
      prompt.at(-1)?.role === 'tool'
        ? ([
            { type: 'text-start', id: '1' },
            { type: 'text-delta', id: '1', delta: 'Noted.' },
            { type: 'text-end', id: '1' },
            { type: 'finish', finishReason: { unified: 'stop', raw: 'stop' }, usage },
          ] as const)
        : ([
            { type: 'tool-call', toolCallId: '1', toolName: 'save_note', input },
            { type: 'finish', finishReason: { unified: 'tool-calls', raw: 'tools' }, usage },
          ] as const);
    return { stream: simulateReadableStream({ chunks: [...chunks] }) };
  },
});

test('the note that the model asks for is saved', async () => {
  const agent = await testAgent(await loadProfile('agent.yaml'), { model });
  const { text, steps } = await agent.send('Note that I need milk');
  assert.equal(text, 'Noted.');
  assert.equal(steps.find(({ kind }) => kind === 'tool')?.result, 'Saved Shopping');
});

// To see this fail, take idempotent: true from the tool.
test('no crash leaves the note in doubt', async () => {
  const notebook = await loadProfile('agent.yaml');
  await crashAtEveryStep(
    notebook,
    async (agent) => (await agent.invoke('Note that I need milk')).text,
    { model },
  );
});
`;

const ENV = `# Copy this file to .env, which troupe dev reads. troupe serve reads only the environment.

# TROUPE_PORT=8000
`;

export const MODEL_SETTING = 'TROUPE_MODEL=anthropic:claude-sonnet-4-5';

const PROFILE_ENV = `${ENV}
# Or openai:NAME with OPENAI_API_KEY, or google:NAME with GOOGLE_GENERATIVE_AI_API_KEY.
${MODEL_SETTING}
ANTHROPIC_API_KEY=
`;

export const STARTERS = {
  agent: {
    main: 'agent.ts',
    sources: { 'agent.ts': AGENT },
    test: AGENT_TEST,
    env: ENV,
    packages: ['jiti@2'],
    message: 'Water the plants',
  },
  profile: {
    main: 'agent.yaml',
    sources: { 'agent.yaml': PROFILE, 'tools.ts': TOOLS },
    test: PROFILE_TEST,
    env: PROFILE_ENV,
    packages: ['jiti@2', 'zod@4', 'ai@6'],
    message: 'Note that I need milk',
  },
} satisfies Record<string, Starter>;
