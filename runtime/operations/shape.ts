import { Ajv, type ErrorObject, type ValidateFunction } from 'ajv';
import formats from 'ajv-formats';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import { isObject, snakeCase } from '../json.js';

/** The part of JSON Schema that describes A2A's messages, with three keywords of our own. */
export interface Shape {
  type?: 'object' | 'array' | 'string' | 'integer' | 'boolean';
  properties?: Record<string, Shape>;
  required?: string[];
  items?: Shape;
  enum?: readonly string[];
  format?: 'base64' | 'date-time' | 'printable ASCII';
  minimum?: number;
  maximum?: number;
  minItems?: number;
  maxLength?: number;
  /** A protobuf `oneof`: exactly one of these properties is set, even if to an empty value. */
  exactlyOne?: string[];
  /** The protobuf enum's names, by number. */
  numbered?: readonly string[];
  /** Further values that mean "not set". */
  unset?: readonly (string | number)[];
}

export function isBase64(text: string): boolean {
  if (!/^[\w+/-]*={0,2}$/.test(text)) return false;
  return text.endsWith('=') ? text.length % 4 === 0 : text.length % 4 !== 1;
}

const ajv = new Ajv({
  verbose: true,
  meta: false,
  validateSchema: false,
  code: { optimize: false },
})
  .addVocabulary(['numbered', 'unset'])
  .addFormat('base64', isBase64)
  .addFormat('printable ASCII', /^[ -~]*$/)
  .addFormat('date-time', formats.default.get('date-time'))
  .addKeyword({
    keyword: 'exactlyOne',
    type: 'object',
    validate: (names: string[], value: object) =>
      names.filter((name) => name in value).length === 1,
  });

function isUnset(owner: Shape, name: string, shape: Shape, value: unknown): boolean {
  if (value === undefined) return true;
  if (value === null) return shape.type !== undefined;
  if (owner.exactlyOne?.includes(name)) return false;
  if (shape.type === 'string' && value === '') return true;
  if (shape.items && Array.isArray(value)) return value.length === 0 && !shape.minItems;
  return shape.unset?.some((unset) => unset === value) ?? false;
}

/**
 * Reads a value as ProtoJSON allows it to be written: snake_case names, `null` or an empty value
 * for a field that is not set, numbers for enums, strings for integers. Unknown fields are left
 * behind, and free-form JSON such as metadata is not entered.
 */
function tidierOf(shape: Shape): (value: unknown) => unknown {
  const { items, properties, numbered, type } = shape;
  const tidyItem = items && tidierOf(items);
  const fields = Object.entries(properties ?? {}).map(([name, field]) => ({
    name,
    alias: snakeCase(name),
    field,
    tidy: tidierOf(field),
  }));
  return (value) => {
    if (tidyItem && Array.isArray(value)) return value.map(tidyItem);
    if (numbered && typeof value === 'number') return numbered[value] ?? value;
    if (type === 'integer' && typeof value === 'string' && /^-?\d+$/.test(value)) return +value;
    if (!properties || !isObject(value)) return value;
    const tidied: Record<string, unknown> = {};
    for (const { name, alias, field, tidy } of fields) {
      const given = name in value ? value[name] : value[alias];
      if (!isUnset(shape, name, field, given)) tidied[name] = tidy(given);
    }
    return tidied;
  };
}

function describe({ keyword, schema, message }: ErrorObject): string {
  if (keyword === 'required') return 'is required';
  if (keyword === 'minItems') return 'must not be empty';
  if (keyword === 'type') return `must be of type ${String(schema)}`;
  if (keyword === 'format')
    return `must be ${schema === 'date-time' ? 'an ISO 8601 time' : String(schema)}`;
  if (!Array.isArray(schema)) return message ?? 'is not valid';
  return `must ${keyword === 'enum' ? 'be one' : 'have exactly one'} of ${schema.join(', ')}`;
}

/** The field that an Ajv error is about, spelled as in code: `message.parts[0].raw`. */
export function fieldOf(root: string, { instancePath, params }: ErrorObject): string {
  const named: unknown = params.missingProperty ?? params.additionalProperty;
  const pointer = typeof named === 'string' ? `${instancePath}/${named}` : instancePath;
  const path = root + pointer.replace(/\/(\d+)(?=\/|$)/g, '[$1]').replaceAll('/', '.');
  return path.replace(/^\./, '');
}

/**
 * Makes a function that turns outside JSON into a `T`, or throws invalid params naming the field.
 * The shape is compiled on first use, so that start-up pays for none.
 */
export function parserOf<T>(shape: Shape, root = ''): (value: unknown) => T {
  let validate: ValidateFunction<T> | undefined;
  const tidy = tidierOf(shape);
  return (value) => {
    validate ??= ajv.compile<T>(shape);
    const tidied = tidy(value);
    if (validate(tidied)) return tidied;
    const [error] = validate.errors ?? [];
    throw invalidParams((error && fieldOf(root, error)) || 'params', error ? describe(error) : '');
  };
}
