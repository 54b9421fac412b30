import type { X509Certificate } from 'node:crypto';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import type { Context } from 'koa';

/** What a binding knows of a request before it reads the body. */
export interface Arrival {
  /** The empty string if there is no such header. */
  header: (name: string) => string;
  socket: Pick<Socket, 'remoteAddress'>;
  /** The client's certificate, if it showed one that a trusted authority issued. */
  certificate?: () => X509Certificate | undefined;
}

export function arrivalOf(ctx: Context): Arrival {
  const { socket } = ctx;
  return {
    header: (name) => ctx.get(name),
    socket,
    certificate: () =>
      socket instanceof TLSSocket && socket.authorized
        ? socket.getPeerX509Certificate()
        : undefined,
  };
}

/** What follows a scheme's word, given in lower case, in `Authorization`. */
export function afterWord(word: string, { header }: Arrival): string {
  const [, scheme, rest = ''] = /^(\w+) +(.*)$/.exec(header('authorization')) ?? [];
  return scheme?.toLowerCase() === word ? rest : '';
}
