import { once } from 'node:events';
import type { AddressInfo, Server, Socket } from 'node:net';
import { A2AConfigError, messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { systemClock, within } from '../../runtime/services/clock.js';
import { roomForConnections } from './descriptors.js';

/** At shutdown, how long the last responses get to leave. */
export const HANG_UP_MS = 1000;

/** Of every port, since they all draw on the process's file descriptors. */
let connections = 0;

/** One port, for HTTP or for gRPC. */
export class Listener {
  readonly #server: Server;
  readonly #drain: () => unknown;
  /** Kept here because a server does not know a connection until its TLS handshake is over. */
  readonly #sockets = new Set<Socket>();

  /** `drain` asks connections to close once they have answered, and is called until all have. */
  constructor(server: Server, drain: () => unknown) {
    this.#drain = drain;
    const room = connections + roomForConnections();
    this.#server = server.on('connection', (socket) => {
      this.#sockets.add(socket);
      socket.once('close', () => {
        this.#sockets.delete(socket);
        connections--;
      });
      if (++connections > room) socket.destroy();
    });
  }

  /** Resolves with an address that this machine can dial. `flag` is the one that chose the port. */
  async bind(host: string, port: number, flag: string): Promise<{ address: string; port: number }> {
    try {
      await once(
        this.#server.listen({ host: host.replace(/^\[(.*)\]$/, '$1'), port }),
        'listening',
      );
    } catch (error) {
      const message =
        propertyOf(error, 'code') === 'EADDRINUSE'
          ? `port ${port} on ${host} is already in use; stop what uses it or choose another ${flag}`
          : `cannot listen on ${host}, port ${port}: ${messageOf(error)}`;
      throw new A2AConfigError(message, { cause: error });
    }
    const { address, port: bound } = this.#server.address() as AddressInfo;
    const reachable = address === '0.0.0.0' ? '127.0.0.1' : address === '::' ? '::1' : address;
    return { address: reachable, port: bound };
  }

  async hangUp(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    const draining = setInterval(this.#drain, 10);
    await within(systemClock, HANG_UP_MS, closed);
    clearInterval(draining);
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }
}
