import { quote } from '../../machines/protocol/errors.js';
import { followPointer, isObject } from '../json.js';
import { checkExactIntegers } from './exact-json.js';

const MAX_DEPTH = 16;

/** With every `$ref` written out. A few lines of references can stand for billions of schemas. */
const MAX_EXPANDED = 20_000;

const REFUSED_KEYWORDS = ['$id', '$async', '$dynamicRef', '$recursiveRef'];

/** The keywords whose value is a schema, or a list of them. */
const HOLDS_SCHEMAS = (
  'items prefixItems additionalItems unevaluatedItems contains additionalProperties ' +
  'unevaluatedProperties propertyNames allOf anyOf oneOf not if then else contentSchema'
).split(' ');

/** The keywords whose value maps names to schemas. */
const NAMES_SCHEMAS =
  'properties patternProperties dependentSchemas dependencies $defs definitions'.split(' ');

type Schema = Record<string, unknown>;

function childrenOf(schema: Schema): Schema[] {
  const named = NAMES_SCHEMAS.map((keyword) => schema[keyword]).filter(isObject);
  return [
    ...HOLDS_SCHEMAS.flatMap((keyword) => schema[keyword]),
    ...named.flatMap((schemas) => Object.values(schemas)),
  ].filter(isObject);
}

/** Checks each schema where it is written, and notes its anchor. */
function checkWritten(schema: Schema, depth: number, anchors: Map<unknown, Schema>): void {
  if (depth > MAX_DEPTH) throw new Error(`it is nested more than ${MAX_DEPTH} schemas deep`);
  const refused = REFUSED_KEYWORDS.find((keyword) => keyword in schema);
  if (refused) throw new Error(`${refused} is not allowed`);
  checkExactIntegers([schema.const, schema.enum]);
  anchors.set(schema.$anchor, schema);
  for (const child of childrenOf(schema)) checkWritten(child, depth + 1, anchors);
}

/** Refuses a schema that reaches outside itself, refers to itself, or is too deep or too wide. */
export function checkSchemaRules(root: Schema): void {
  const anchors = new Map<unknown, Schema>();
  checkWritten(root, 1, anchors);

  const targetOf = (ref: string): unknown => {
    if (!ref.startsWith('#')) throw new Error(`the $ref ${quote(ref)} is not local`);
    const fragment = decodeURIComponent(ref.slice(1));
    const target = anchors.get(fragment) ?? followPointer(root, fragment);
    if (target === undefined) throw new Error(`the $ref ${quote(ref)} leads nowhere`);
    return target;
  };

  const sizes = new Map<Schema, number | 'being measured'>();
  const expandedSize = (schema: Schema): number => {
    const known = sizes.get(schema);
    if (known === 'being measured') throw new Error('a recursive $ref is not allowed');
    if (known !== undefined) return known;
    sizes.set(schema, 'being measured');
    const target = typeof schema.$ref === 'string' ? targetOf(schema.$ref) : undefined;
    const parts = childrenOf(schema);
    if (isObject(target)) {
      checkWritten(target, 1, anchors); // a pointer may lead where no keyword does
      parts.push(target);
    }
    const size = parts.reduce((sum, part) => sum + expandedSize(part), 1);
    if (size > MAX_EXPANDED) throw new Error(`its $refs expand to over ${MAX_EXPANDED} schemas`);
    sizes.set(schema, size);
    return size;
  };
  expandedSize(root);
}
