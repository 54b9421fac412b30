import { median } from './measure.mjs';

const number = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

const spread = (values) =>
  `${number(median(values))} (${number(Math.min(...values))} to ${number(Math.max(...values))})`;

/** A Markdown table of medians, each with its least and greatest sample. */
export function table(title, samples) {
  const figures = [...new Set(Object.values(samples).flatMap(Object.keys))];
  const rows = Object.entries(samples).map(([name, by]) => [
    name,
    ...figures.map((figure) => (by[figure] ? spread(by[figure]) : '')),
  ]);
  const lines = [['', ...figures], ['---', ...figures.map(() => '---')], ...rows];
  console.log(`\n### ${title}\n\n${lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n')}\n`);
}

export function verdict(what, value, { atLeast = -Infinity, atMost = Infinity }) {
  if (Number.isNaN(value)) return console.log(`- ${what}: not measured`);
  const goal = atMost === Infinity ? `at least ${atLeast}` : `at most ${atMost}`;
  const outcome = value >= atLeast && value <= atMost ? 'met' : '**missed**';
  console.log(`- ${what}: ${number(value)} (goal: ${goal}, ${outcome})`);
}

/** One case's median over another's. */
export function ratio(samples, figure, over, under) {
  return median(samples[over][figure]) / median(samples[under]?.[figure] ?? []);
}
