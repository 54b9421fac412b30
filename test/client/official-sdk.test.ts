import { describe, expect, test } from 'vitest';
import { deferred } from '../../runtime/deferred.js';
import { type SdkPeer, sdkPeer } from '../support/peers.js';
import { failureOf, remoteAt, screen } from '../support/remote.js';

const PEERS = (['1.0', '0.3'] as const).flatMap((version) =>
  (['JSONRPC', 'HTTP+JSON'] as const).flatMap((binding) =>
    [true, false].map((streaming): SdkPeer => ({ version, binding, streaming })),
  ),
);

describe.each(PEERS)('the official SDK: $version $binding, streaming $streaming', (peer) => {
  test('chunks are seen once each, and read back as one text', async () => {
    const shown = screen();
    const { url } = await sdkPeer(peer, async (turn) => {
      for (const piece of ['A', 'B', 'C']) {
        turn.write(piece);
        await expect.poll(shown.text).toContain(piece);
      }
      turn.end('completed');
    });
    expect((await remoteAt(url).invoke('go', { onEvent: shown.onEvent })).text).toBe('ABC');
    expect(shown.frames).toEqual(['A', 'AB', 'ABC']);
  });

  test('text, bytes, links and data make the round trip', async () => {
    const { url } = await sdkPeer(peer, (turn) => (turn.echo(), turn.end('completed')));
    const parts = [
      { text: 'héllo' },
      { raw: 'AAEC/w==', mediaType: 'image/png' },
      { url: 'urn:example:report', mediaType: 'text/csv' },
      { data: { data: [1], b: null } },
    ];
    expect((await remoteAt(url).invoke(parts)).parts).toEqual(parts);
  });

  test('the pause that was answered is not taken for a new one', async () => {
    const shown = screen();
    const { url } = await sdkPeer(peer, async (turn) => {
      if (turn.text === 'go') return (turn.write('before'), turn.end('input-required', 'Sure?'));
      await expect.poll(() => shown.events).not.toEqual([]);
      if (turn.text === 'hmm') return turn.end('input-required', 'Really?');
      turn.write('after');
      turn.end('completed');
    });
    const remote = remoteAt(url);
    const { taskId, question } = await failureOf(remote.invoke('go'));
    const again = await failureOf(remote.continueTask(taskId, 'hmm', { onEvent: shown.onEvent }));
    expect([question, again.question]).toEqual(['Sure?', 'Really?']);
    expect((await remote.continueTask(taskId, 'yes')).text).toBe('before\nafter');
  });

  test('the same question again is reported without waiting for it to pass', async () => {
    const { url } = await sdkPeer(peer, (turn) => turn.end('input-required', 'Sure?'));
    // Doubting it for 60 polls would outlast the test.
    const remote = remoteAt(url, { pollIntervalMs: 1500 });
    const { taskId } = await failureOf(remoteAt(url).invoke('go'));
    expect((await failureOf(remote.continueTask(taskId, 'hmm'))).question).toBe('Sure?');
  });

  test('a task is started, read, watched, canceled and retried', async () => {
    const release = deferred<void>();
    let runs = 0;
    const { url } = await sdkPeer(peer, async (turn) => {
      if (++runs === 1) return new Promise(() => {});
      await release.promise;
      turn.write(turn.text);
      turn.end('completed');
    });
    const remote = remoteAt(url);
    const { task } = (await remote.startTask('first')) as any;
    expect((await remote.getTask(task.id)).status.state).toBe('TASK_STATE_WORKING');
    for (const _twice of [1, 2]) {
      expect((await remote.cancelTask(task.id)).status.state).toBe('TASK_STATE_CANCELED');
    }
    const second = ((await remote.startTask('second')) as any).task;
    const watched = remote.watchTask(second.id, { onEvent: () => release.resolve() });
    expect((await watched).text).toBe('second');
    expect((await remote.retryTask(task.id)).text).toBe('first');
  });

  test('errors keep their meaning', async () => {
    const { url } = await sdkPeer(peer, (turn) => turn.end('failed', 'no disk'));
    const remote = remoteAt(url);
    expect((await failureOf(remote.invoke('go'))).message).toContain('failed: no disk');
    expect((await failureOf(remote.getTask('none'))).reason).toBe('TASK_NOT_FOUND');
    expect((await failureOf(remote.produce('go', {}))).message).toContain('does not declare');
    const unnamed = await failureOf(remoteAt(url, { auth: undefined }).invoke('go'));
    expect(unnamed.message).toContain('requires the credential "bearer"');
  });
});

test.each(['JSONRPC', 'HTTP+JSON'] as const)('tasks are listed over %s', async (binding) => {
  const { url } = await sdkPeer({ version: '1.0', binding, streaming: true }, (turn) =>
    turn.end('completed'),
  );
  const remote = remoteAt(url);
  const [{ taskId, contextId }] = [await remote.invoke('a'), await remote.invoke('b')];
  expect((await remote.listTasks({ contextId })).tasks).toMatchObject([{ id: taskId }]);
});
