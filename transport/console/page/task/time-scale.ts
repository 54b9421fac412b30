/** Where a time lies on a waterfall. A day's wait must not shrink the work around it to nothing. */

export interface Span {
  from: number;
  to: number;
  /** Something ran all through it. */
  isWork: boolean;
}

export interface TimeScale {
  /** From 0 to 1. */
  placeOf(time: number): number;
  /** Whether some stretch without work is drawn shorter than it was. */
  isShortened: boolean;
}

/** No stretch without work is drawn longer than this share of all the work. */
const IDLE_SHARE = 0.2;

export function timeScaleOf(spans: Span[]): TimeScale {
  const times = [...new Set(spans.flatMap(({ from, to }) => [from, to]))].toSorted((a, b) => a - b);
  const stretches = times.slice(1).map((to, index) => {
    const from = times[index] ?? to;
    const isWork = spans.some((span) => span.isWork && span.from <= from && to <= span.to);
    return { from, ms: to - from, isWork };
  });
  const work = stretches.reduce((sum, { ms, isWork }) => sum + (isWork ? ms : 0), 0);
  const longestIdle = Math.max(1, work * IDLE_SHARE);
  const drawn = stretches.map((one) => ({
    ...one,
    width: one.isWork ? one.ms : Math.min(one.ms, longestIdle),
  }));
  const widthUpTo = (time: number): number =>
    drawn.reduce(
      (sum, { from, ms, width }) => sum + width * Math.min(1, Math.max(0, (time - from) / ms)),
      0,
    );
  const whole = widthUpTo(Infinity) || 1;
  return {
    placeOf: (time) => widthUpTo(time) / whole,
    isShortened: drawn.some(({ ms, width }) => width < ms),
  };
}
