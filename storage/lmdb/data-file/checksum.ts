/** LMDB notices no changed byte, so each value starts with a CRC-32 of its key and itself, in hex. */
import { crc32 } from 'node:zlib';

export const CHECKSUM_LENGTH = 8;

const DIGITS = '0123456789abcdef';

/** `toString(16)` would take longer than the CRC itself. */
function digit(crc: number, place: number): number {
  return DIGITS.charCodeAt((crc >>> (28 - 4 * place)) & 15);
}

export function checksum(key: string, value: string): string {
  const crc = crc32(key + value);
  const at = (place: number): number => digit(crc, place);
  return String.fromCharCode(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
}

/** For a value as it lies in the file. */
export function startsWithChecksum(key: string, stored: Buffer): boolean {
  const isEmpty = stored.length <= CHECKSUM_LENGTH; // as in every index
  const crc = isEmpty ? crc32(key) : crc32(stored.subarray(CHECKSUM_LENGTH), crc32(key));
  for (let place = 0; place < CHECKSUM_LENGTH; place++) {
    if (stored[place] !== digit(crc, place)) return false;
  }
  return true;
}
