import { SpanKind, SpanStatusCode } from '@opentelemetry/api';
import {
  InMemorySpanExporter,
  NodeTracerProvider,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-node';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../index.js';
import { puppet } from '../support/puppet.js';
import { message, SECRET } from '../support/rpc.js';
import { startServer } from '../support/server.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
beforeEach(() => exporter.reset());

const traceparent = (digit: string) => ({
  traceparent: `00-${digit.repeat(32)}-${digit.repeat(16)}-01`,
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
