import { createSocket } from 'node:dgram';
import dns from 'node:dns';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { fromDns, fromSystem } from '../../transport/push/names.js';

/** This process's DNS server for one test. It knows an IPv4 address of `quick.test`, and is otherwise silent. */
async function startDns() {
  const socket = createSocket('udp4').bind(0, '127.0.0.1');
  await once(socket, 'listening');
  socket.on('message', (query, { port, address }) => {
    const end = query.indexOf(0, 12) + 5;
    if (!query.includes('quick') || query.readUInt16BE(end - 4) !== 1) return;
    const header = Buffer.from([query[0]!, query[1]!, 0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0]);
    const record = Buffer.from([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 7]);
    socket.send([header, query.subarray(12, end), record], port, address);
  });
  const before = dns.getServers();
  dns.setServers([`127.0.0.1:${socket.address().port}`]);
  onTestFinished(() => {
    dns.setServers(before);
    socket.close();
  });
}

test('names whose DNS hangs are given up, and hold up no other look-up', async () => {
  await startDns();
  const resolve = fromDns(1000);
  let failed = 0;
  const hanging = Array.from({ length: 20 }, (_, at) =>
    resolve(`slow${at}.test`).catch((error) => (failed++, error.message)),
  );
  expect(await dns.promises.lookup('localhost', 4)).toMatchObject({ address: '127.0.0.1' });
  expect(failed).toBe(0);
  expect(await resolve('quick.test')).toEqual([{ address: '127.0.0.7', family: 4 }]);
  expect(await hanging[0]).toBe('DNS gave no answer for slow0.test in 1 s');
  await Promise.all(hanging);
});

test('posts to an allowed host share the look-up that is under way, and no later one', async () => {
  const resolve = fromSystem();
  const first = resolve('localhost');
  expect(resolve('localhost')).toBe(first);
  expect(await first).toContainEqual({ address: '127.0.0.1', family: 4 });
  expect(resolve('localhost')).not.toBe(first);
});
