import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import MarkdownIt from 'markdown-it';
import { expect, test } from 'vitest';
import { ROOT } from './support/files.js';

const DOCS = readdirSync(join(ROOT, 'docs'))
  .filter((name) => name.endsWith('.md'))
  .map((name) => `docs/${name}`);

const tokensOf = (page: string) =>
  new MarkdownIt().parse(readFileSync(join(ROOT, page), 'utf8'), {});

/** Those within the repository, to pages and to images. */
const linksOf = (page: string) =>
  tokensOf(page)
    .flatMap(({ children }) => children ?? [])
    .flatMap((token) => token.attrGet('href') ?? token.attrGet('src') ?? [])
    .map(String)
    .filter((link) => !URL.canParse(link));

/** As GitHub makes them of the headings. */
const anchorsOf = (page: string) =>
  tokensOf(page)
    .filter((_, index, all) => all[index - 1]?.type === 'heading_open')
    .map(({ content }) => content.toLowerCase().replace(/[^\w -]/g, ''))
    .map((words) => words.replaceAll(' ', '-'));

test('every link in the manual leads to a file, and to a heading if it names one', () => {
  const broken = ['README.md', 'CONTRIBUTING.md', ...DOCS].flatMap((page) =>
    linksOf(page).flatMap((link) => {
      const [file, anchor] = link.split('#');
      const target = file ? join(dirname(page), file) : page;
      const isSound =
        existsSync(join(ROOT, target)) && (!anchor || anchorsOf(target).includes(anchor));
      return isSound ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});

test('the README links to every page', () => {
  const linked = linksOf('README.md');
  expect(DOCS.filter((page) => !linked.includes(page))).toEqual([]);
});
