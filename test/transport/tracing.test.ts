import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import {
  BatchSpanProcessor,
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../index.js';
import { puppet } from '../support/puppet.js';
import { resumable } from '../support/resumable.js';
import { message, SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const exporter = new InMemorySpanExporter();
const batched = new InMemorySpanExporter();
const spanProcessors = [
  new SimpleSpanProcessor(exporter),
  new BatchSpanProcessor(batched, { scheduledDelayMillis: 3_600_000 }),
];
new NodeTracerProvider({ spanProcessors }).register();
beforeEach(() => exporter.reset());

const traceparent = (digit: string) => ({
  traceparent: `00-${digit.repeat(32)}-${digit.repeat(16)}-01`,
});

test('closing a server flushes a batching exporter', async () => {
  const server = await startServer(() => 'done');
  const { id } = await server.send('go');
  const exported = () =>
    batched.getFinishedSpans().map(({ attributes }) => attributes['a2a.task.id']);
  expect(exported()).not.toContain(id);
  await server.close();
  expect(exported()).toContain(id);
});

test("one trace runs from a caller through an agent's outbound call to the next agent", async () => {
  const worker = await startServer(() => 'done');
  const remote = connect({
    endpoint: worker.url,
    auth: { scheme: 'bearer', provider: () => SECRET },
  });
  onTestFinished(() => remote.close());
  const coordinator = await startServer(async () => (await remote.invoke('work')).text);
  const { result } = await coordinator.call(
    'SendMessage',
    { message: message('go') },
    traceparent('a'),
  );

  const [inner, call, outer] = exporter.getFinishedSpans() as any[];
  expect([outer, call, inner].map(({ name, kind }) => [name, kind])).toEqual([
    ['troupe.turn', SpanKind.SERVER],
    ['troupe.invoke', SpanKind.CLIENT],
    ['troupe.turn', SpanKind.SERVER],
  ]);
  expect([outer, call, inner].map((span) => span.parentSpanContext.spanId)).toEqual([
    'a'.repeat(16),
    outer.spanContext().spanId,
    call.spanContext().spanId,
  ]);
  expect(inner.spanContext().traceId).toBe('a'.repeat(32));
  expect(outer.attributes['a2a.task.id']).toBe(result.task.id);
  expect(call.attributes['a2a.task.id']).toBe(inner.attributes['a2a.task.id']);
});

test("a queued turn is in its own caller's trace, and a failure is named but not quoted", async () => {
  const agent = puppet();
  const server = await startServer(agent, { maxConcurrency: 1 });
  const send = (text: string, headers: object) =>
    server.call('SendMessage', { message: message(text) }, headers);
  const first = send('first', traceparent('b'));
  const running = await agent.turn('first');
  const { id } = await server.start('second');
  running.end();
  await first;
  (await agent.turn('second')).crash(new RangeError('private words'));
  await server.reaches(id, 'failed');

  const [, second] = exporter.getFinishedSpans() as any[];
  expect(second.parentSpanContext).toBeUndefined();
  expect(second.status).toEqual({ code: SpanStatusCode.ERROR });
  expect(second.attributes['error.type']).toBe('RangeError');
  expect(JSON.stringify([second.attributes, second.events])).not.toContain('private');
});

test("a step's span is a child of its turn's, and the parent of a call made inside it", async () => {
  const worker = await startServer(() => 'done');
  const auth = { scheme: 'bearer', provider: () => SECRET } as const;
  const remote = connect({ endpoint: worker.url, auth });
  onTestFinished(() => remote.close());
  const delegate = async () => (await remote.invoke('work')).text;
  const server = await startServer(
    resumable(async (turn) => {
      await Promise.all(['left', 'right'].map((name) => turn.step(name, delegate)));
      await turn.step('last', () => {});
    }),
  );
  const { id } = await server.send('go');

  const spans = exporter.getFinishedSpans() as any[];
  const childrenOf = (parent) =>
    spans.filter((span) => span.parentSpanContext?.spanId === parent.spanContext().spanId);
  const turn = spans.find((span) => span.name === 'troupe.turn' && !span.parentSpanContext);
  const steps = childrenOf(turn);
  expect(steps.map(({ name, kind }) => [name, kind])).toEqual(
    Array(3).fill(['troupe.step', SpanKind.INTERNAL]),
  );
  const calls = steps.map((step) => [
    step.attributes['troupe.step.name'],
    childrenOf(step).map(({ name }) => name),
  ]);
  expect(Object.fromEntries(calls)).toEqual({
    left: ['troupe.invoke'],
    right: ['troupe.invoke'],
    last: [],
  });
  expect(steps.map(({ attributes }) => attributes['a2a.task.id'])).toEqual([id, id, id]);
});

test("each attempt at a step has a span in the caller's trace, and a replayed step has none", async () => {
  const flaky = ({ attempt }) => attempt > 1 || Promise.reject(new RangeError('private words'));
  const server = await startServer(
    resumable(async (turn) => {
      await turn.step('flaky', flaky, { retries: 1, retryDelayMs: 0 });
      await turn.sleep('nap', 50);
      await turn.step('woken', () => {});
    }),
  );
  await server.call('SendMessage', { message: message('go') }, traceparent('c'));

  const steps = exporter.getFinishedSpans().filter(({ name }) => name === 'troupe.step');
  expect(
    steps.map(({ attributes, status }) => [
      attributes['troupe.step.name'],
      attributes['troupe.step.attempt'],
      status.code,
      attributes['error.type'],
    ]),
  ).toEqual([
    ['flaky', 1, SpanStatusCode.ERROR, 'RangeError'],
    ['flaky', 2, SpanStatusCode.UNSET, undefined],
    ['woken', 1, SpanStatusCode.UNSET, undefined],
  ]);
  for (const step of steps) expect(step.spanContext().traceId).toBe('c'.repeat(32));
  expect(JSON.stringify(steps.map((one) => [one.attributes, one.events]))).not.toContain('private');
});
