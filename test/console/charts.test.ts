import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { getStateNodes } from 'xstate/graph';
import { clientChart } from '../../machines/client.js';
import { sessionChart } from '../../machines/session.js';
import { taskChart } from '../../machines/task.js';
import { troupe } from '../support/command.js';
import { ROOT } from '../support/files.js';

const CHARTS = [taskChart, sessionChart, clientChart];

test('the diagrams in the docs are what troupe chart prints', async () => {
  const path = join(ROOT, 'docs', 'charts.md');
  const prose = readFileSync(path, 'utf8').split(/(?<=```mermaid\n)[^`]*/);
  expect(prose).toHaveLength(CHARTS.length + 1);
  const printed = await Promise.all(CHARTS.map(({ id }) => troupe(['chart', id])));
  const fresh = prose.map((text, index) => text + (printed[index]?.stdout ?? '')).join('');
  await expect(fresh).toMatchFileSnapshot(path);
});

test.each(CHARTS)(
  'the picture of $id has each state and each move of the machine',
  async (chart) => {
    const { stdout } = await troupe(['chart', chart.id, '--format', 'svg']);
    const drawn = [...stdout.replaceAll('&#45;', '-').matchAll(/<g id="([^"]+)"/g)].map(
      ([, id]) => id,
    );
    const states = getStateNodes(chart.root as any);
    const moves = [chart.root, ...states].flatMap(({ id, transitions, always = [] }: any) =>
      [...[...transitions.values()].flat(), ...always].flatMap(({ target = [] }) =>
        target.map((to) => `${id}--${to.id}`),
      ),
    );
    expect(moves.length).toBeGreaterThan(states.length);
    expect(drawn).toEqual(expect.arrayContaining([...states.map(({ id }) => id), ...moves]));
  },
);

test('where one event leads to several states, each arrow says under what condition', async () => {
  const { stdout } = await troupe(['chart', 'task']);
  for (const arrow of [
    /running --> input_required: wait \[asks\]/,
    /waiting --> working_queued: wake \[isDue\]/,
    /running --> working_queued: interrupt \[otherwise\]/,
    /running --> failed: .*interrupt \[not resumes\], interrupt \[isOutOfRecoveries\]/,
  ]) {
    expect(stdout).toMatch(arrow);
  }
});

test('an unknown chart or format is refused with the known ones', async () => {
  const [chart, format] = await Promise.all([
    troupe(['chart', 'turn']),
    troupe(['chart', 'task', '--format', 'png']),
  ]);
  expect([chart.code, chart.stderr]).toEqual([2, expect.stringMatching(/task.*session.*client/)]);
  expect(format.stderr).toBe('troupe: --format must be one of mermaid, svg, not "png"\n');
});
