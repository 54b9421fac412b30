import { existsSync } from 'node:fs';
import { approvalRequest } from '../../dist/index.js';

const who = ({ caller }) => `${caller.principal} with [${caller.roles.join(' ')}]`;

/** Asks, spends or says who calls, as the first word of a message says. */
export default {
  name: 'clerk',
  description: 'Works for a team',
  resumable: true,
  requireRole: 'staff',
  async run(turn) {
    const [verb, first, second] = turn.text.split(' ');
    if (verb === 'pay') {
      await turn.ask('approve', approvalRequest('pay', { to: second }), { role: first });
    }
    if (verb === 'spend') {
      const usage = { model: first, inputTokens: Number(second), outputTokens: 1 };
      await turn.step('think', () => turn.addUsage(usage));
    }
    if (verb === 'ask') {
      await turn.ask('sure', 'Sure?');
      return turn.inputRequired('Really?');
    }
    if (verb === 'gated' && !existsSync(first)) {
      return turn.inputRequired('It is shut. And now?');
    }
    if (verb === 'fail') throw new Error('as told');
    return who(turn);
  },
};
