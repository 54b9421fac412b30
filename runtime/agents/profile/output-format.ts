import type { JsonObject } from '../../../machines/a2a.js';
import { quote } from '../../../machines/errors.js';
import { parseExactJson } from '../../extensions/exact-json.js';
import { isObject } from '../../json.js';

export interface OutputFormat {
  schema: JsonObject;
  dataIn(text: string): unknown;
}

function parse(text: string): unknown {
  try {
    return parseExactJson(text);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new Error(`the model was asked for JSON, and answered ${quote(text)}`);
  }
}

/** Providers want an object at the root, so a list or a scalar is asked for as `{ value }`. */
export function formatFor(wanted: JsonObject): OutputFormat {
  if ((wanted.type ?? 'object') === 'object') return { schema: wanted, dataIn: parse };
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
      const data = parse(text);
      return isObject(data) && 'value' in data ? data.value : data;
    },
  };
}
