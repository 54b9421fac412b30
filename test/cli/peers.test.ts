import { expect, test } from 'vitest';
import { OUTFITTER_KEY } from '../../machines/protocol/lineage.js';
import { troupe } from '../support/command.js';
import { scriptedPeer, STREAMS, taskIn } from '../support/peers.js';

test.each([['send', 'go'], ['chat']])(
  '%s takes the addresses, the modes and --no-stream',
  async (...command) => {
    const peer = await scriptedPeer((asked) => asked.result(taskIn('input_required')), STREAMS);
    const flags = [
      '--card-url',
      `${peer.url}/mine.json`,
      '--interface-url',
      '/proxied',
      '--no-stream',
    ];
    const modes = ['--accept', 'text/plain', '--accept', 'image/png'];
    const { stderr } = await troupe([...command, ...flags, ...modes], { input: 'go\n' });
    expect(peer.cardRequests).toMatchObject([{ path: '/mine.json' }]);
    const configuration = { acceptedOutputModes: ['text/plain', 'image/png'] };
    expect(peer.asked[0]).toMatchObject({
      method: 'SendMessage',
      path: '/proxied',
      params: { configuration },
    });
    expect(stderr).toContain(flags.join(' '));
  },
);

test('--stream prints a reply in pieces as one text', async () => {
  const { url } = await scriptedPeer((asked) => {
    asked.events(...['Do', ' not', ' deploy'].map((text) => ({ message: { parts: [{ text }] } })));
    asked.response.end();
  }, STREAMS);
  const { stdout } = await troupe(['send', 'go', '--stream', '-a', url]);
  expect(stdout).toBe('Message:\nDo not deploy\n\n');
});

test('--lineage is sent, with --ticket-run over it', async () => {
  const peer = await scriptedPeer((asked) => asked.result(taskIn('completed', 'ok')));
  const lineage = JSON.stringify({ ticketRunId: 'r0', evidence: ['e'] });
  await troupe(['send', 'go', '--lineage', lineage, '--ticket-run', 'r1', '-a', peer.url]);
  const { metadata } = peer.asked[0]!.params.message;
  expect(metadata[OUTFITTER_KEY]).toEqual({ ticketRunId: 'r1', evidence: ['e'] });
});
