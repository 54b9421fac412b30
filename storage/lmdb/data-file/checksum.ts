/** LMDB notices no changed byte, so each value starts with a CRC-32 of its key and itself, in hex. */
import { crc32 } from 'node:zlib';

export const CHECKSUM_LENGTH = 8;

const hex = (crc: number): string => crc.toString(16).padStart(CHECKSUM_LENGTH, '0');

export function checksum(key: string, value: string): string {
  return hex(crc32(key + value));
}

/** For a value as it lies in the file. */
export function startsWithChecksum(key: string, stored: Buffer): boolean {
  const crc = crc32(stored.subarray(CHECKSUM_LENGTH), crc32(key));
  return stored.toString('latin1', 0, CHECKSUM_LENGTH) === hex(crc);
}
