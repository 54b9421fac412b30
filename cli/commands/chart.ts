import type { CommandModule } from 'yargs';
import { choice, type OptionTable } from '../../runtime/option-kinds.js';
import { declareFlags, readFlags } from '../flags.js';

const CHARTS = {
  task: async () => (await import('../../machines/task.js')).taskChart,
  session: async () => (await import('../../machines/session.js')).sessionChart,
  client: async () => (await import('../../machines/client.js')).clientChart,
};

const FORMATS = {
  mermaid: async () => (await import('../../transport/console/charts/mermaid.js')).toMermaid,
  svg: async () => (await import('../../transport/console/charts/svg.js')).toSvg,
};

const CHART_OPTIONS = {
  format: {
    flag: 'format',
    kind: choice('mermaid', 'svg'),
    default: 'mermaid',
    describe: 'How to draw it: mermaid or svg',
  },
} satisfies OptionTable;

export const chartCommand: CommandModule<object, { name: keyof typeof CHARTS }> = {
  command: 'chart <name>',
  describe: 'Print one of the statecharts that Troupe runs on',
  builder: (yargs) =>
    declareFlags(yargs, 'Output:', CHART_OPTIONS)
      .positional('name', {
        choices: ['task', 'session', 'client'] as const,
        demandOption: true,
        describe: 'The chart',
      })
      .example('$0 chart task --format svg > task.svg', ''),
  async handler(argv) {
    const draw = await FORMATS[readFlags(CHART_OPTIONS, argv).format]();
    const { diagramOf } = await import('../../transport/console/charts/diagram.js');
    process.stdout.write(await draw(diagramOf(await CHARTS[argv.name]())));
  },
};
