import { expect, test } from 'vitest';
import { resumable } from '../support/resumable.js';
import { SECRET, stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';

function revoked() {
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  return proxy;
}
const refuse = () => {
  throw new Error('hands off');
};
const circular = (value: any) => Object.assign(value, { self: value, cause: value });

const THROWN = {
  'a revoked Proxy': [revoked, 'cannot be read'],
  'a Proxy whose traps throw': [
    () => new Proxy({}, { get: refuse, getPrototypeOf: refuse, ownKeys: refuse }),
    'cannot be read',
  ],
  'an error caused by a revoked Proxy': [() => new Error('x', { cause: revoked() }), 'cannot be'],
  'an error that gathers itself': [
    () =>
      Object.defineProperty(new AggregateError([]), 'errors', {
        get() {
          return [this];
        },
      }),
    'AggregateError',
  ],
  'a plain object': [() => ({ code: 42, detail: 'quota gone' }), '"code":42,"detail":"quota gone"'],
  'a circular object': [() => circular({ code: 42n }), '"code":42'],
  'an object with a secret': [() => ({ sent: [SECRET] }), '{"sent":["[redacted]"]}'],
  null: [() => null, 'null'],
} as const;

const PLACES = {
  run: (make) => () => Promise.reject(make()),
  'a resumable run': (make) => resumable(() => Promise.reject(make())),
  'a step': (make) => resumable((turn) => turn.step('a', () => Promise.reject(make()))),
};

test.each(Object.keys(THROWN).flatMap((what) => Object.keys(PLACES).map((where) => [what, where])))(
  '%s that is thrown in %s fails its task, and the log has the detail',
  async (what, where) => {
    const [make, detail] = THROWN[what];
    const server = await startServer(PLACES[where](make));
    const task = await server.send('go');
    expect(stateOf(task)).toBe('failed');
    expect(statusText(task)).not.toContain('quota gone');
    expect(server.logged.map(({ stack }) => stack).join()).toContain(detail);
  },
);
