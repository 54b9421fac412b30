import { expect, test } from 'vitest';
import { KEEP_STEPS_URI } from '../../machines/protocol/extensions.js';
import { OUTFITTER_KEY } from '../../machines/protocol/lineage.js';
import {
  STRUCTURED_OUTPUT_URI,
  STRUCTURED_RESULT_NAME,
} from '../../runtime/extensions/structured-output.js';
import { troupe } from '../support/command.js';
import { type Asked, scriptedPeer, taskIn } from '../support/peers.js';
import { failureOf, remoteAt } from '../support/remote.js';

const keepSteps = true;
const artifacts = [
  { artifactId: 'a', name: STRUCTURED_RESULT_NAME, parts: [{ data: { paid: 1 } }] },
];
const completes = (asked: Asked) =>
  asked.result({ task: { ...taskIn('completed'), id: 't2', artifacts } });

/** An agent that has the task t1, which began with a message that had the fields of `first`. */
async function peerWith({
  state = 'failed',
  first = {},
  declares = [KEEP_STEPS_URI, STRUCTURED_OUTPUT_URI],
  onSend = completes,
} = {}) {
  const history = [{ messageId: 'm1', role: 'ROLE_USER', parts: [{ text: 'refund' }], ...first }];
  const peer = await scriptedPeer(
    (asked) =>
      asked.method === 'GetTask' ? asked.result({ ...taskIn(state), history }) : onSend(asked),
    { capabilities: { extensions: declares.map((uri) => ({ uri })) } },
  );
  return { ...peer, remote: remoteAt(peer.url), sent: () => peer.asked.at(-1)!.params.message };
}

test('keepSteps sends what any retry sends, and names the extension and the failed task', async () => {
  const metadata = { note: 1, [OUTFITTER_KEY]: { ticketRunId: 'r1' } };
  const { remote, sent } = await peerWith({ first: { metadata, extensions: ['urn:own'] } });
  await remote.retryTask('t1', { keepSteps: false });
  const plain = sent();
  expect(JSON.stringify(plain)).not.toContain(KEEP_STEPS_URI);
  expect((await remote.retryTask('t1', { keepSteps })).taskId).toBe('t2');
  expect(sent()).toEqual({
    ...plain,
    messageId: expect.any(String),
    contextId: 'c1',
    extensions: ['urn:own', KEEP_STEPS_URI],
    metadata: { ...plain.metadata, [KEEP_STEPS_URI]: { taskId: 't1' } },
  });
  expect(sent().metadata[OUTFITTER_KEY]).toMatchObject({
    ticketRunId: 'r1',
    retryOf: { taskId: 't1' },
  });
});

test('a retry does not inherit the request for the steps of a still earlier task', async () => {
  const first = { extensions: [KEEP_STEPS_URI], metadata: { [KEEP_STEPS_URI]: { taskId: 't0' } } };
  const { remote, sent } = await peerWith({ first });
  await remote.retryTask('t1');
  expect(JSON.stringify(sent())).not.toContain(KEEP_STEPS_URI);
  await remote.retryTask('t1', { keepSteps });
  expect(sent().metadata[KEEP_STEPS_URI]).toEqual({ taskId: 't1' });
});

test('with keepSteps no schema is demanded, and one that is given still checks the result', async () => {
  const { remote, sent } = await peerWith({ first: { extensions: [STRUCTURED_OUTPUT_URI] } });
  expect((await remote.retryTask('t1', { keepSteps })).data).toEqual({ paid: 1 });
  expect(sent().extensions).toEqual([KEEP_STEPS_URI]);
  const error = await failureOf(remote.retryTask('t1', { keepSteps, schema: { type: 'array' } }));
  expect([error.name, error.taskId]).toEqual(['A2AStructuredOutputError', 't2']);
});

test.each([
  [{ declares: [] }, { keepSteps }, /card lacks urn:a2a-troupe:keep-steps:v1.*leave out keepSteps/],
  [{ state: 'completed' }, { keepSteps }, /only a failed task.*it is completed/],
  [{ state: 'canceled' }, { keepSteps }, /only a failed task.*it is canceled/],
  [{ state: 'input_required' }, { keepSteps }, /only a failed task.*it is input_required/],
  [{ state: 'working' }, { keepSteps }, /still working/],
  [{}, { keepSteps: 'no' }, /keepSteps must be true or false/],
  [{}, { keepStep: true }, /did you mean keepSteps/],
])('with %j, the retry %j is refused before it is sent', async (peer, options: any, complaint) => {
  const { remote, methods } = await peerWith(peer);
  const error = await failureOf(remote.retryTask('t1', options));
  expect([error.name, error.message]).toEqual(['A2AConfigError', expect.stringMatching(complaint)]);
  expect(methods()).not.toContain('SendMessage');
});

test("troupe task retry --keep-steps asks for the steps, and a refusal is in the agent's words", async () => {
  const message = 'the steps of task t1 were already given to task t2';
  let sends = 0;
  const { url, sent } = await peerWith({
    onSend: (asked) => (sends++ === 0 ? completes(asked) : asked.error({ code: -32004, message })),
  });
  const retry = (...flags: string[]) =>
    troupe(['task', 'retry', '--keep-steps', 't1', '-a', url, ...flags]);
  expect((await retry()).code).toBe(0);
  expect(sent().metadata[KEEP_STEPS_URI]).toEqual({ taskId: 't1' });

  const { code, stdout, stderr } = await retry('--async', '-o', 'json');
  expect([code, JSON.parse(stdout).error.code]).toEqual([1, 'UnsupportedOperationError']);
  expect(stderr).toContain(message);
});
