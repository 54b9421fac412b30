import { createContext, Script } from 'node:vm';
import { Ajv2020, type KeywordDefinition } from 'ajv/dist/2020.js';
import formats from 'ajv-formats';
import type { JsonObject } from '../../machines/protocol/a2a.js';
import { messageOf, propertyOf } from '../../machines/protocol/errors.js';
import { copyJsonObject, jsonBytes } from '../json.js';
import { fieldOf } from '../operations/shape.js';
import { checkExactIntegers } from './exact-json.js';
import { checkSchemaRules } from './schema-rules.js';

export interface OutputSchema {
  schema: JsonObject;
  /** Why the data does not fit, if it does not. */
  problemWith(data: unknown): string | undefined;
}

/** For one compilation or validation. A pattern or `uniqueItems` can take years. */
const TIME_LIMIT_MS = 2000;

const sandbox = createContext({ work: undefined });
const callWork = new Script('work()');

/** Nothing but a `vm` timeout can interrupt a regular expression. */
function inLimitedTime<T>(work: () => T): T {
  sandbox.work = work;
  try {
    return callWork.runInContext(sandbox, { timeout: TIME_LIMIT_MS }) as T;
  } catch (error) {
    if (propertyOf(error, 'code') !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
    throw new Error(`checking took longer than ${TIME_LIMIT_MS} ms`, { cause: error });
  } finally {
    sandbox.work = undefined;
  }
}

/** Unicode mode refuses escapes such as `\-` and `\_`, which other languages' patterns have. */
const regExp = Object.assign(
  (pattern: string, flags: string): RegExp => {
    try {
      return new RegExp(pattern, flags);
    } catch {
      return new RegExp(pattern);
    }
  },
  { code: 'regExp' },
);

/** Ajv's own divides in binary, where 19.99 is no multiple of 0.01. */
const multipleOf: KeywordDefinition = {
  keyword: 'multipleOf',
  type: 'number',
  errors: false,
  error: { message: ({ schema }) => `must be a multiple of ${schema}` },
  validate(divisor: number, value: number) {
    if (Number.isInteger(divisor)) return value % divisor === 0;
    const times = value / divisor;
    return Math.abs(times - Math.round(times)) <= 2 * Number.EPSILON * Math.abs(times);
  },
};

/** Only ever compiles the metaschema. An Ajv grows with each schema, so callers' get their own. */
const metaschema = new Ajv2020({ logger: false });

/** Checks a JSON Schema that someone else wrote, and compiles it. Throws if it cannot be used. */
export function compileOutputSchema(given: unknown, maxBytes: number): OutputSchema {
  try {
    const schema = copyJsonObject(given, 'it');
    if (jsonBytes(schema) > maxBytes) throw new Error(`it is larger than ${maxBytes} bytes`);
    // Schemas that name an older draft nearly always mean the same in this one.
    const { $schema: _dialect, ...rules } = schema;
    checkSchemaRules(rules);
    if (metaschema.validateSchema(rules) !== true) {
      throw new Error(metaschema.errorsText(metaschema.errors?.slice(0, 1), { dataVar: '#' }));
    }
    const ajv = new Ajv2020({
      meta: false,
      validateSchema: false,
      // Pydantic and Zod write keywords and formats of their own.
      strict: false,
      logger: false,
      ownProperties: true,
      inlineRefs: false,
      code: { regExp, optimize: false },
    });
    formats.default(ajv, { keywords: false });
    // In this draft `id` means nothing, but Ajv refuses it.
    ajv.removeKeyword('id').removeKeyword('multipleOf').addKeyword(multipleOf);
    const validate = inLimitedTime(() => ajv.compile(rules));
    return {
      schema,
      problemWith(data) {
        try {
          checkExactIntegers(data);
          if (inLimitedTime(() => validate(data))) return undefined;
        } catch (error) {
          return messageOf(error);
        }
        const error = validate.errors?.at(-1);
        if (!error) return 'it is not valid';
        const problem = error.keyword === 'required' ? 'is required' : error.message;
        return `${fieldOf('result', error)} ${problem}`;
      },
    };
  } catch (error) {
    throw new Error(`the output schema cannot be used: ${messageOf(error)}`, { cause: error });
  }
}
