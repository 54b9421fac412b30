/** Spans for whatever OpenTelemetry SDK the program has registered. With none, nothing is loaded. */
import { createRequire } from 'node:module';
import type * as OpenTelemetry from '@opentelemetry/api';
import { propertyOf, readable } from '../../machines/protocol/errors.js';
import { systemClock, within } from './clock.js';

/** Where every copy of the API, version 1, keeps what was registered with it. */
const REGISTRY = Symbol.for('opentelemetry.js.api.1');

let loaded: typeof OpenTelemetry | undefined;

function api(): typeof OpenTelemetry | undefined {
  if (!propertyOf(Reflect.get(globalThis, REGISTRY), 'trace')) return undefined;
  return (loaded ??= createRequire(import.meta.url)('@opentelemetry/api') as typeof OpenTelemetry);
}

/** How long an exporter gets to send the spans that it has gathered. */
const FLUSH_MS = 2000;

/** For when the process may be about to end. An exporter's failure is its own to report. */
export async function flushSpans(): Promise<void> {
  const registered = api()?.trace.getTracerProvider() as Partial<OpenTelemetry.ProxyTracerProvider>;
  // The API has no word for flushing, but every SDK's provider does.
  const provider: { forceFlush?(): Promise<void> } & Partial<OpenTelemetry.TracerProvider> =
    registered?.getDelegate?.() ?? {};
  const flush = async (): Promise<void> => provider.forceFlush?.();
  await within(systemClock, FLUSH_MS, flush()).catch(() => {});
}

/** The headers that name a trace, such as `traceparent`. They can be stored, as a context cannot. */
export type TraceContext = Record<string, string>;
export type Span = OpenTelemetry.Span;

/** The trace that a request belongs to. */
export function traceOf(header: (name: string) => string): TraceContext | undefined {
  const otel = api();
  if (!otel) return undefined;
  const getter = { keys: () => [], get: (_: unknown, name: string) => header(name) || undefined };
  const headers: TraceContext = {};
  otel.propagation.inject(otel.propagation.extract(otel.ROOT_CONTEXT, undefined, getter), headers);
  return headers;
}

/** The headers that carry the current trace to another agent. */
export function traceHeaders(): Record<string, string> {
  const headers: Record<string, string> = {};
  const otel = api();
  otel?.propagation.inject(otel.context.active(), headers);
  return headers;
}

export type SpanPlan = { name: string; attributes: OpenTelemetry.Attributes } & (
  | { kind: 'CLIENT' | 'INTERNAL' }
  /** A turn starts when a commit ends, so what is active then may be another task's. */
  | { kind: 'SERVER'; parent: TraceContext | undefined }
);

/** Runs `work` in a span. Errors are named but not quoted, as they may hold a message's content. */
export function inSpan<T>(plan: () => SpanPlan, work: (span?: Span) => Promise<T>): Promise<T> {
  const otel = api();
  if (!otel) return work();
  const planned = plan();
  const parent =
    planned.kind === 'SERVER'
      ? otel.propagation.extract(otel.ROOT_CONTEXT, planned.parent ?? {})
      : otel.context.active();
  const options = { kind: otel.SpanKind[planned.kind], attributes: planned.attributes };
  return otel.trace
    .getTracer('a2a-troupe')
    .startActiveSpan(planned.name, options, parent, async (span) => {
      try {
        return await work(span);
      } catch (error) {
        const name = readable(error) instanceof Error && propertyOf(error, 'name');
        span.setAttribute('error.type', typeof name === 'string' ? name : typeof error);
        span.setStatus({ code: otel.SpanStatusCode.ERROR });
        throw error;
      } finally {
        span.end();
      }
    });
}
