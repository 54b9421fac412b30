/**
 * `--max-request-values`. Three bytes of `{},` become sixty in memory, so a limit on bytes is not
 * enough, and the values must be counted before they are made.
 */
import { ProtocolError } from '../../machines/protocol/protocol-error.js';

const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACE, END_BRACKET, END_BRACE] = Buffer.from('"\\,[{]}');
const SPACE = 0x20;

export function tooManyValues(max: number): ProtocolError {
  const advice = 'send data of that size as a file part';
  const message = `the request holds more JSON values than --max-request-values (${max}); ${advice}`;
  return new ProtocolError('REQUEST_TOO_LARGE', message);
}

/** Each object, array, string, number, boolean and null is one. Throws as soon as they pass `max`. */
export function countValues(json: Uint8Array, max: number): number {
  let [values, isExpected] = [0, true];
  for (let at = 0; at < json.length; at++) {
    const byte = json[at] ?? SPACE;
    if (byte <= SPACE) continue;
    const isEnd = byte === END_BRACKET || byte === END_BRACE;
    if (isExpected && !isEnd && ++values > max) throw tooManyValues(max);
    isExpected = byte === COMMA || byte === BRACKET || byte === BRACE;
    if (byte !== QUOTE) continue;
    for (at++; at < json.length && json[at] !== QUOTE; at++) if (json[at] === BACKSLASH) at++;
  }
  return values;
}
