import type { JsonObject } from '../../../machines/protocol/a2a.js';
import { isObject } from '../../json.js';
import { dataIn } from '../json-in-words.js';

export interface OutputFormat {
  schema: JsonObject;
  dataIn(text: string): unknown;
}

/** What providers refuse at the root, even beside `type: object`. */
const NOT_AT_THE_ROOT = ['anyOf', 'oneOf', 'allOf', 'not', 'enum', 'const', '$ref'];

/** A reference to the root, or into it, but not to its definitions, which stay where they are. */
const INTO_THE_ROOT = /^#(?=$|\/(?!\$defs\/|definitions\/))/;

function movedUnderValue(schema: JsonObject): JsonObject {
  return JSON.parse(JSON.stringify(schema), (key, value: unknown) =>
    key === '$ref' && typeof value === 'string'
      ? value.replace(INTO_THE_ROOT, '#/properties/value')
      : value,
  ) as JsonObject;
}

/** Providers want a plain object at the root, so anything else is asked for as `{ value }`. */
export function formatFor(wanted: JsonObject): OutputFormat {
  const type = wanted.type ?? (wanted.properties && 'object');
  if (type === 'object' && !NOT_AT_THE_ROOT.some((keyword) => keyword in wanted)) {
    return { schema: { ...wanted, type }, dataIn };
  }
  const { $schema: _dialect, $id, $defs, definitions, ...value } = movedUnderValue(wanted);
  const wrapper = { properties: { value }, required: ['value'], additionalProperties: false };
  return {
    schema: {
      type: 'object',
      ...wrapper,
      ...($id && { $id }),
      ...($defs && { $defs }),
      ...(definitions && { definitions }),
    },
    dataIn(text) {
      const data = dataIn(text);
      return isObject(data) && 'value' in data ? data.value : data;
    },
  };
}
