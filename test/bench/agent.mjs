/** The agent of every row. peers/sdk-server.mjs echoes and streams in the same way. */
export default {
  description: 'Does what the benchmark says',
  async run(turn) {
    const [verb, argument] = turn.text.split(' ');
    if (verb === 'pause') return turn.inputRequired('Go on?');
    if (verb === 'hold') return new Promise((end) => turn.signal.addEventListener('abort', end));
    if (verb === 'return') return turn.artifact({ parts: turn.message.parts.slice(1) });
    if (verb === 'stream') {
      for (let chunk = 0; chunk < Number(argument); chunk++) await turn.write(`chunk ${chunk} `);
      return undefined;
    }
    if (verb === 'remember') {
      const [last] = await turn.history({ last: 1 });
      const number = (last?.number ?? 0) + 1;
      turn.remember({ number, text: argument });
      return `turn ${number}`;
    }
    return turn.text;
  },
};
