import type { Json, JsonObject } from '../machines/protocol/a2a.js';

/** Twice what a request may have, so that an agent can always wrap what it was sent. */
const MAX_DEPTH = 128;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function jsonBytes(value: unknown): number {
  return Buffer.byteLength(JSON.stringify(value));
}

function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice('[object '.length, -1);
}

/**
 * A private copy of what an agent handed over. Where `JSON.stringify` would lose something in
 * silence (a function, a `Map`, `NaN`), this throws and says where. As in JSON, an `undefined`
 * property is left out and `toJSON` is honoured.
 */
export function copyJson(value: unknown, name: string): Json {
  const path: (string | number)[] = [];
  const refuse = (problem: string): never => {
    const where = path.slice(0, 8).map((key) => (typeof key === 'number' ? `[${key}]` : `.${key}`));
    throw new TypeError(`${name}${where.join('')} is not JSON: ${problem}`);
  };
  const copyAt = (key: string | number, item: unknown): Json => {
    if (path.push(key) > MAX_DEPTH) refuse(`it is circular, or nested over ${MAX_DEPTH} deep`);
    const copied = copy(item);
    path.pop();
    return copied;
  };
  const copy = (given: unknown): Json => {
    const item: unknown =
      isObject(given) && typeof given.toJSON === 'function' && !ArrayBuffer.isView(given)
        ? given.toJSON()
        : given;
    if (item === null || typeof item === 'string' || typeof item === 'boolean') return item;
    if (typeof item === 'number') return Number.isFinite(item) ? item : refuse(`it is ${item}`);
    if (Array.isArray(item)) return Array.from(item, (element, index) => copyAt(index, element));
    if (!isObject(item) || kindOf(item) !== 'Object') return refuse(`its type is ${kindOf(item)}`);
    const defined = Object.entries(item).filter(([, property]) => property !== undefined);
    return Object.fromEntries(defined.map(([key, property]) => [key, copyAt(key, property)]));
  };
  return copy(value);
}

export function copyJsonObject(value: unknown, name: string): JsonObject {
  const copied = copyJson(value, name);
  if (isObject(copied)) return copied;
  throw new TypeError(`${name} must be an object`);
}

/** The value that a JSON Pointer (RFC 6901) names, if there is one. */
export function followPointer(root: unknown, pointer: string): unknown {
  const [beforeFirstSlash, ...tokens] = pointer.split('/');
  if (beforeFirstSlash !== '') return undefined;
  return tokens.reduce((value, token): unknown => {
    const key = token.replaceAll('~1', '/').replaceAll('~0', '~');
    if (typeof value !== 'object' || value === null) return undefined;
    return Object.prototype.propertyIsEnumerable.call(value, key)
      ? Reflect.get(value, key)
      : undefined;
  }, root);
}

/** A field's other spelling: `contextId` as `context_id`. */
export function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}
