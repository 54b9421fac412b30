import type { JsonObject } from '../../../machines/protocol/a2a.js';
import { isObject } from '../../json.js';
import { dataIn } from '../json-in-words.js';

export interface OutputFormat {
  schema: JsonObject;
  dataIn(text: string): unknown;
}

/** Providers want an object at the root, so a list or a scalar is asked for as `{ value }`. */
export function formatFor(wanted: JsonObject): OutputFormat {
  if ((wanted.type ?? 'object') === 'object') return { schema: wanted, dataIn };
  const { $schema: _dialect, $defs, definitions, ...value } = wanted;
  const wrapper = { properties: { value }, required: ['value'], additionalProperties: false };
  return {
    schema: {
      type: 'object',
      ...wrapper,
      ...($defs && { $defs }),
      ...(definitions && { definitions }),
    },
    dataIn(text) {
      const data = dataIn(text);
      return isObject(data) && 'value' in data ? data.value : data;
    },
  };
}
