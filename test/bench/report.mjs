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

export function compare(what, value) {
  console.log(`- ${what}: ${Number.isFinite(value) ? `${number(value)}×` : 'not measured'}`);
}

/** One case's median over another's. */
export function ratio(samples, figure, over, under) {
  return median(samples[over][figure]) / median(samples[under]?.[figure] ?? []);
}
