import { basename } from 'node:path';
import type { CommandModule } from 'yargs';
import { quote } from '../../machines/protocol/errors.js';
import { UsageError } from '../exit.js';

/** yargs adds descriptions when it sees zsh in the environment. These scripts want bare words. */
const ASK = 'env SHELL=sh ZSH_NAME= troupe --get-yargs-completions';

const SCRIPTS = new Map(
  Object.entries({
    bash: `_troupe() {
  COMPREPLY=()
  local word
  while read -r word; do
    [[ $word == "$2"* ]] && COMPREPLY+=("$word")
  done < <(${ASK} "\${COMP_WORDS[@]:0:COMP_CWORD+1}" 2>/dev/null)
  return 0
}
complete -o default -F _troupe troupe
`,
    zsh: `_troupe() {
  compadd -- \${(f)"$(${ASK} "\${(@)words[1,CURRENT]}" 2>/dev/null)"} || _files
}
compdef _troupe troupe
`,
    fish: `complete -c troupe -a '(${ASK} (commandline -opc) (commandline -ct) 2>/dev/null)'
`,
  }),
);

export const completionCommand: CommandModule<object, { shell?: string }> = {
  command: 'completion [shell]',
  describe: 'Print a completion script for bash, zsh or fish',
  builder: (yargs) =>
    yargs
      .positional('shell', { type: 'string', describe: 'By default, the one in SHELL' })
      .example('source <($0 completion bash)', ''),
  handler({ shell }) {
    const own = basename(process.env.SHELL ?? '');
    const script = SCRIPTS.get(shell ?? (SCRIPTS.has(own) ? own : 'bash'));
    if (!script)
      throw new UsageError(`the shell must be bash, zsh or fish, not ${quote(shell ?? '')}`);
    process.stdout.write(script);
  },
};
