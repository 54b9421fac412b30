import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countValues as countInProtobuf } from '../../transport/bindings/grpc/values.js';
import { countValues } from '../../transport/http/json-values.js';
import { runs } from '../support/depth.js';
import { bodyOf, RAW_BINDINGS, rawCall } from '../support/raw-callers.js';
import { message } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const valuesIn = (json: unknown): number =>
  typeof json === 'object' && json !== null
    ? Object.values(json).reduce((sum: number, item) => sum + valuesIn(item), 1)
    : 1;

test('the values of a request are counted exactly, in JSON and in protobuf', () => {
  const text = fc.string({ unit: fc.constantFrom(...'a"\\,[{]}: é'.split('')) });
  // The SDK, which writes the protobuf here, drops a key of this name.
  const value = fc.jsonValue().filter((json) => !JSON.stringify(json).includes('"__proto__":'));
  fc.assert(
    fc.property(value, text, fc.nat(2), (json, key, indent) => {
      const data = { [key]: [json, key] };
      const params = {
        message: message('', { parts: [{ data }], metadata: data }),
        metadata: data,
      };
      const bytes = Buffer.from(JSON.stringify(params, null, indent));
      expect(countValues(bytes, Infinity)).toBe(valuesIn(params));
      // Protobuf has no value for the list of parts itself.
      const protobuf = bodyOf('GRPC', 'SendMessage', params);
      expect(countInProtobuf('/SendMessage', protobuf, Infinity)).toBe(valuesIn(params) - 1);
    }),
    runs(100, 10_000),
  );
});

test.each(RAW_BINDINGS.flatMap((binding) => [false, true].map((gzip) => ({ binding, gzip }))))(
  'a request with too many values or bytes is refused with the limit: %o',
  async ({ binding, gzip }) => {
    const limits = { maxRequestValues: 100, maxRequestBytes: 5000 };
    const server = await startServer(() => '', { grpcPort: 0, ...limits });
    async function send(data: unknown, expected: RegExp) {
      const params = { message: message('', { parts: [{ data }] }) };
      const call = rawCall(server, binding, 'SendMessage', params, { gzip });
      call.read();
      await expect.poll(() => call.heard.head).toMatch(expected);
    }
    await send({ rows: Array(100).fill({}) }, /(413|status":"8")[^]*--max-request-values \(100\)/);
    await send({ text: 'x'.repeat(5000) }, /(413|status":"8")[^]*--max-request-bytes \(5000\)/);
    await send({ rows: Array(80).fill({}) }, /HTTP\/1.1 200|status":"0"/);
    expect((await server.list()).totalSize).toBe(1);
  },
);
