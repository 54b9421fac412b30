import { expect, test } from 'vitest';
import { newStateDir } from '../support/files.js';
import { puppet } from '../support/puppet.js';
import { brief, resultText, stateOf } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const abc = ({ write }) => void Promise.all(['A', 'B', 'C'].map(write));

/** The result text as a client puts it together from a snapshot and updates. */
function foldText(events) {
  return events.reduce((text, { result: { task, artifactUpdate: update } }) => {
    if (task) return resultText(task);
    return update ? (update.append ? text : '') + update.artifact.parts[0].text : text;
  }, '');
}

test('a stream numbers its events, and ends its result with the whole text', async () => {
  const events = await (await (await startServer(abc)).stream('go')).all();
  expect(events.map(brief)).toEqual([
    'task submitted',
    'working',
    '=A',
    '+B',
    '+C',
    '=ABC',
    'completed',
  ]);
  expect(events.map(({ eventId }) => eventId).join()).toBe('1,2,3,4,5,6,7');
  expect(events[5].result.artifactUpdate.lastChunk).toBe(true);
});

test('Last-Event-ID gives exactly the events after it, of a finished task after a restart', async () => {
  const stateDir = newStateDir();
  const server = await startServer(abc, { stateDir });
  const events = await (await server.stream('go')).all();
  const { id } = events[0].result.task;
  await server.close();

  const restarted = await startServer(abc, { stateDir });
  for (const [index, { eventId }] of events.entries()) {
    expect(await (await restarted.subscribe(id, eventId)).all()).toEqual(events.slice(index + 1));
  }
  expect((await restarted.call('SubscribeToTask', { id })).error.code).toBe(-32004);
  for (const bad of ['8', '-1', 'abc', '1.5']) {
    const { error } = await restarted.call('SubscribeToTask', { id }, { 'last-event-id': bad });
    expect(error).toMatchObject({
      code: -32602,
      message: expect.stringContaining('Last-Event-ID'),
    });
  }
});

test('snapshot plus stream holds each chunk once, whenever the subscriber joins', async () => {
  const agent = puppet();
  const server = await startServer(agent, { stateDir: newStateDir() });
  const { id } = await server.start('go');
  const turn = await agent.turn('go');
  const streams: any[] = [];
  let written = '';
  for (let i = 0; i < 20; i++) {
    const joining = server.subscribe(id);
    for (const chunk of [`${i},`, '.']) [written] = [written + chunk, await turn.write(chunk)];
    streams.push(await joining);
  }
  turn.crash(new Error('so that no closing update can cover for a lost chunk'));
  for (const stream of streams) expect(foldText(await stream.all())).toBe(written);
});

test("a send's stream closes at input_required; a subscription stays until the end", async () => {
  const server = await startServer((turn) =>
    turn.text === 'end' ? 'done' : turn.inputRequired('?'),
  );
  const first = await (await server.stream('ask')).all();
  const taskId = first[0].result.task.id;
  const subscription = await server.subscribe(taskId);
  const second = await (await server.stream('again', { taskId })).all();
  await server.send('end', { taskId });
  const asking = ['task submitted', 'working', 'input_required'];
  expect([first.map(brief), second.map(brief)]).toEqual([asking, asking]);
  expect((await subscription.all()).map(brief).join()).toBe(
    'task input_required,submitted,working,input_required,submitted,working,=done,completed',
  );
});

test('a task runs on when its client hangs up', async () => {
  const agent = puppet();
  const server = await startServer(agent);
  const stream = await server.stream('go');
  const turn = await agent.turn('go');
  await stream.close();
  expect(stateOf(await server.get(turn.taskId))).toBe('working');
  turn.end('done');
  expect(resultText(await server.reaches(turn.taskId, 'completed'))).toBe('done');
});

test('a quiet stream gets heartbeats, unless they are off', async () => {
  const agent = puppet();
  const silent = await (await startServer(agent, { heartbeatMs: 0 })).stream('silent');
  const beating = await (await startServer(agent, { heartbeatMs: 10 })).stream('beating');
  await beating.until('working');
  expect([await beating.frame(), await beating.frame()]).toEqual([': heartbeat', ': heartbeat']);
  (await agent.turn('silent')).end();
  await silent.all();
  expect(silent.comments).toBe(0);
});

test('a reader that stops reading holds up nobody, and later misses nothing', async () => {
  const server = await startServer(
    async (turn) => {
      for (let i = 0; i < 1500; i++) await turn.write(`${i}`.padEnd(10_000));
    },
    { stallTimeoutMs: 0 },
  );
  const stalled = await server.stream('go');
  const { id } = (await stalled.next()).result.task;
  const task = await server.reaches(id, 'completed');
  const events = await stalled.all();
  expect(events).toHaveLength(1504);
  expect(foldText(events) === resultText(task)).toBe(true);
});

test('no event passes 4 MiB, however large the input, one write or the snapshot', async () => {
  const agent = puppet();
  const server = await startServer(agent);
  const large = '😀"'.repeat(1_000_000);
  const sending = await server.stream('go', { parts: [{ text: 'go' }, { data: large }] });
  const turn = await agent.turn('go');
  await turn.write(large);
  await turn.task();
  const subscribed = await server.subscribe(turn.taskId);
  turn.end();
  for (const events of [await sending.all(), await subscribed.all()]) {
    const sizes = events.map((event) => Buffer.byteLength(JSON.stringify(event)));
    expect(Math.max(...sizes)).toBeLessThan(4 * 1024 * 1024);
    expect(foldText(events) === large).toBe(true);
    expect(JSON.stringify(events)).not.toMatch(/\\ud83d/);
  }
  expect((await server.get(turn.taskId)).artifacts[0].parts).toHaveLength(1);
});
