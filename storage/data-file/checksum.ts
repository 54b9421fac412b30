import { crc32 } from 'node:zlib';

export const CHECKSUM_LENGTH = 8;

/** LMDB notices no changed byte, so each value starts with a CRC-32 of its key and itself. */
export function checksum(key: string, value: string | Uint8Array): string {
  return crc32(value, crc32(key)).toString(16).padStart(CHECKSUM_LENGTH, '0');
}
