import { expect, onTestFinished, test } from 'vitest';
import { HttpNotifier } from '../../transport/push/http-notifier.js';
import { isPublicAddress, objectionTo, publicOnly } from '../../transport/push/targets.js';
import { startReceiver } from '../support/receiver.js';

// These three tables judge text. Nothing is looked up or connected to.

test.each(
  `0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.0.0.8 192.168.1.1 198.18.0.1
   224.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1 2001::1 2002:a00:1::1
   fc00::1 fe80::1 fec0::1 ff02::1`.split(/\s+/),
)('%s is not a public address', (address) => {
  expect(isPublicAddress(address)).toBe(false);
});

test.each(['93.184.215.14', '172.32.0.1', '::ffff:93.184.215.14', '2606:2800:21f::1'])(
  '%s is a public address',
  (address) => expect(isPublicAddress(address)).toBe(true),
);

test.each([
  ['https://hooks.example/a', [], /^accepted$/],
  ['http://hooks.example/a', [], /https URL, unless the server has --push-allow hooks.example/],
  ['http://hooks.example/a', ['HOOKS.example'], /^accepted$/],
  ['http://hooks.example/a', ['hooks.example:80'], /^accepted$/],
  ['http://hooks.example:81/a', ['hooks.example:80'], /https URL/],
  ['http://evil-hooks.example/a', ['hooks.example'], /https URL/],
  ['https://localhost./a', [], /public host/],
  ['https://app.localhost/a', [], /public host/],
  ['https://2130706433/a', [], /public host/],
  ['https://0x7f.1/a', [], /public host/],
  ['https://[::ffff:7f00:1]/a', [], /public host/],
  ['http://[::1]:9/a', ['::1'], /^accepted$/],
  ['https://me:secret@hooks.example/a', ['hooks.example'], /no password/],
  ['file:///etc/hosts', [], /https URL/],
  ['not a url', [], /https URL/],
])('%s with --push-allow %j', (url, allowed, objection) => {
  expect(objectionTo(url, allowed) ?? 'accepted').toMatch(objection);
});

test('a lookup passes public addresses on, and fails if any other is among them', async () => {
  const lookUp = (...found: string[]) =>
    new Promise((resolve, reject) =>
      publicOnly(async () => found.map((address) => ({ address, family: 4 })))(
        'hooks.example',
        { all: true },
        (error, addresses) => (error ? reject(error) : resolve(addresses)),
      ),
    );
  expect(await lookUp('93.184.215.14')).toEqual([{ address: '93.184.215.14', family: 4 }]);
  await expect(lookUp('93.184.215.14', '127.0.0.1')).rejects.toThrow('is not public');
});

test('a public-looking name that resolves to loopback is never connected to', async () => {
  const receiver = await startReceiver();
  const notifier = new HttpNotifier([], async () => [{ address: '127.0.0.1', family: 4 }]);
  onTestFinished(() => notifier.close());
  const notify = (url: string) =>
    notifier.notify({ id: 'a', url }, { id: 1, response: {} as any }, new AbortController().signal);

  await expect(notify(`https://hooks.test:${receiver.port}/`)).rejects.toThrow('is not public');
  await expect(notify(receiver.url)).rejects.toThrow('--push-allow 127.0.0.1');
  expect(receiver.connections).toBe(0);
});
