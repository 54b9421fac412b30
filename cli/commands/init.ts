import type { CommandModule } from 'yargs';

export const initCommand: CommandModule<object, { folder: string; profile: boolean }> = {
  command: 'init [folder]',
  describe: 'Write a small agent and its test, to start from',
  builder: (yargs) =>
    yargs
      .positional('folder', { type: 'string', default: '.', describe: 'Where to write them' })
      .option('profile', {
        type: 'boolean',
        default: false,
        describe: 'Write a YAML profile, which is a model with tools',
      })
      .epilogue('No file that exists is changed.'),
  async handler({ folder, profile }) {
    const { init } = await import('../init/init.js');
    process.stdout.write(init(folder, profile ? 'profile' : 'agent'));
  },
};
