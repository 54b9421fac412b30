import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

/** Passes on what is added to a file, a few characters at a time, until it ends with `END`. */
async function relay(path, write) {
  for (let sent = ''; !sent.endsWith('END'); await setTimeout(20)) {
    const text = readFileSync(path, 'utf8');
    for (const piece of text.slice(sent.length).match(/.{1,40}/gs) ?? []) await write(piece);
    sent = text;
  }
}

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
      case 'gated': {
        const [gate, ...words] = rest.split(' ');
        while (!existsSync(gate)) await setTimeout(20);
        return this.run({ ...turn, text: words.join(' ') });
      }
      case 'say':
        return rest;
      case 'make':
        return turn.artifact({ name: 'made', parts: JSON.parse(rest) });
      case 'pose':
        return turn.inputRequired(JSON.parse(rest));
      case 'keep':
        return (await turn.sessionArtifacts.store(rest, { name: 'notes' })).id;
      case 'drop':
        return turn.sessionArtifacts.release(rest);
      case 'write':
        return relay(rest, turn.write);
      case 'append':
        return relay(rest, (text) =>
          turn.artifact({ name: 'log', parts: [{ text }], append: true }),
        );
      case 'leak':
        throw new (class BankError extends Error {})('no way in', {
          cause: new Error(`it refused ${process.env.BANK_KEY}`, { cause: process.env.ALICE }),
        });
      case 'fetch':
        return (await fetch(rest)).statusText;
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
