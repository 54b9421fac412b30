import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { onTestFinished } from 'vitest';

/** A proxy on loopback between a replica and its database, and the ways in which a network fails. */
export async function databaseProxy(databaseUrl: string) {
  const url = new URL(databaseUrl);
  const target = { host: url.hostname, port: Number(url.port || 5432) };
  const sockets = new Set<Socket>();
  const proxy = {
    url: '',
    /** `refusing` closes each connection at once, and `silent` swallows all that is sent. */
    mode: 'open' as 'open' | 'refusing' | 'silent',
    /** Its replica listens on another channel, and so hears no notice. */
    isDeaf: false,
    /** The next transaction that holds this text is cut off at its COMMIT, before or after that is passed on. */
    cutAtCommit: undefined as { of: string; lands: boolean } | undefined,
    connections: () => sockets.size / 2,
    cut(mode: 'open' | 'refusing' = 'refusing') {
      proxy.mode = mode;
      for (const socket of sockets) socket.destroy();
    },
  };
  const server = createServer({ noDelay: true }, (replica) => {
    if (proxy.mode === 'refusing') return void replica.destroy();
    const database = connect({ ...target, noDelay: true });
    let [transaction, isCut] = ['', false];
    for (const [socket, other] of [
      [replica, database],
      [database, replica],
    ] as const) {
      sockets.add(socket);
      socket.on('error', () => {});
      socket.on('close', () => (sockets.delete(socket), proxy.mode === 'silent' || other.end()));
    }
    database.on('data', (bytes) => proxy.mode === 'silent' || isCut || replica.write(bytes));
    replica.on('data', (bytes) => {
      if (proxy.mode === 'silent' || isCut) return;
      let text = bytes.toString('latin1');
      if (proxy.isDeaf) text = text.replace(/LISTEN "./, 'LISTEN "-');
      const { cutAtCommit } = proxy;
      transaction = cutAtCommit ? transaction + text : '';
      const commit = text.indexOf('Q\0\0\0\vCOMMIT\0');
      if (commit >= 0 && cutAtCommit && transaction.includes(cutAtCommit.of)) {
        [isCut, proxy.cutAtCommit] = [true, undefined];
        database.write(cutAtCommit.lands ? text : text.slice(0, commit), 'latin1');
        return void setTimeout(() => replica.destroy(), 100);
      }
      if (commit >= 0) transaction = '';
      database.write(text, 'latin1');
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (proxy.cut(), void server.close()));
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  proxy.url = url.href;
  return proxy;
}
