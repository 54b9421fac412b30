import { isIP } from 'node:net';

export { isLoopback } from '../../runtime/services/outbound.js';

export function authorityOf(address: string, port: number): string {
  return `${isIP(address) === 6 ? `[${address}]` : address}:${port}`;
}

export function originOf(protocol: string, address: string, port: number): string {
  return `${protocol}://${authorityOf(address, port)}`;
}
