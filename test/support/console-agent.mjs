import { once } from 'node:events';

/** Does what the first word of a message says, with the rest as its words. */
export default {
  name: 'obedient',
  description: 'Does as it is told',
  async run(turn) {
    const [, verb, rest] = /^(\S*) ?(.*)$/s.exec(turn.text);
    switch (verb) {
      case 'hold':
        turn.progress('holding');
        return once(turn.signal, 'abort');
      case 'hang':
        return new Promise(() => {});
      case 'ask':
        return turn.inputRequired(rest);
      case 'fail':
        throw new Error(rest);
      case 'everywhere':
        turn.progress(rest);
        turn.setMetadata({ [rest]: rest });
        await turn.artifact({
          name: rest,
          parts: [{ text: rest }, { data: { [rest]: rest } }, { url: rest, filename: rest }],
        });
        return turn.inputRequired(rest);
      case 'long':
        for (let piece = 0; piece < Number(rest); piece++) await turn.write('x'.repeat(100_000));
        await turn.artifact({ name: 'last', parts: [{ text: 'the end' }] });
        return undefined;
      case 'call': {
        const { connect } = await import('../../dist/index.js');
        const [endpoint, ...words] = rest.split(' ');
        const remote = connect({ endpoint, auth: { scheme: 'bearer', tokenEnv: 'ALICE' } });
        return (await remote.invoke(words.join(' '), { signal: turn.signal })).text;
      }
      default:
        return `${turn.principal} said ${turn.text}`;
    }
  },
};
