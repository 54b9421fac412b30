/** `--max-request-values` for protobuf, where an empty value takes two bytes. */
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { tooManyValues } from '../../http/json-values.js';

type Kind = 'Send' | 'Cancel' | 'Message' | 'Part' | 'Struct' | 'Entry' | 'Value' | 'List' | 'Flat';

/** The fields that hold a message with something repeated in it, by their numbers in `a2a.proto`. */
const NESTED: Record<Kind, Record<number, Kind>> = {
  Send: { 2: 'Message', 3: 'Flat', 4: 'Struct' },
  Cancel: { 3: 'Struct' },
  Message: { 5: 'Part', 6: 'Struct' },
  Part: { 4: 'Value', 5: 'Struct' },
  Struct: { 1: 'Entry' },
  Entry: { 2: 'Value' },
  Value: { 5: 'Struct', 6: 'List' },
  List: { 1: 'Value' },
  Flat: {},
};

const REQUESTS: Record<string, Kind> = {
  SendMessage: 'Send',
  SendStreamingMessage: 'Send',
  CancelTask: 'Cancel',
};

/** As many as the request has in JSON. Throws as soon as they pass `max`. */
export function countValues(path: string, bytes: Uint8Array, max: number): number {
  const reader = new BinaryReader(bytes);
  let values = 1;
  const walk = (kind: Kind, end: number): void => {
    while (reader.pos < end) {
      const [field, type] = reader.tag();
      // These two only wrap a value that has been counted.
      if (kind !== 'Entry' && kind !== 'Value' && ++values > max) throw tooManyValues(max);
      const nested = type === WireType.LengthDelimited && NESTED[kind][field];
      if (nested) walk(nested, reader.uint32() + reader.pos);
      else reader.skip(type, field);
    }
  };
  walk(REQUESTS[path.slice(path.lastIndexOf('/') + 1)] ?? 'Flat', bytes.length);
  return values;
}
