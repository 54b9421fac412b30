import { MockLanguageModelV3, simulateReadableStream } from 'ai/test';
import { approvalRequest, defineAgent, StepInterruptedError } from '../../index.js';

export const DAY = 86_400_000;

/** The outside world of `refunds`. */
export const outside = {
  payments: [] as string[],
  mails: new Map<string, unknown>(),
  notify: '',
  reset() {
    Object.assign(outside, { payments: [], mails: new Map(), notify: '' });
  },
};

/** A careful one asks the bank about a payment that is in doubt. */
export const refunds = ({ careful = false } = {}) =>
  defineAgent({
    description: 'Refunds an order',
    resumable: true,
    async run(turn) {
      const order = await turn.step('look up', () => ({ id: turn.text }), { idempotent: true });
      const { approved } = await turn.ask('approve', approvalRequest('refund', order));
      if (!approved) return turn.reject('Not approved');
      const settled = await turn.callback('settled');
      const pay = ({ key }) => void (outside.payments.push(key), (outside.notify = settled.url));
      try {
        await turn.step('pay', pay);
      } catch (error) {
        if (!careful || !(error instanceof StepInterruptedError)) throw error;
        const check = () => outside.payments.includes(error.key);
        if (!(await turn.step('check', check, { idempotent: true }))) await turn.step('pay', pay);
      }
      const receipt = await settled.wait({ timeoutMs: 3 * DAY });
      await turn.sleep('cool off', DAY);
      await turn.step('mail', ({ key }) => void outside.mails.set(key, receipt), {
        idempotent: true,
      });
      turn.state.refunds = Number(turn.state.refunds ?? 0) + 1;
      return 'Refunded';
    },
  });

/** Calls the tool, and then says what that gave. */
export const modelThatCalls = (toolName: string, input: object) =>
  new MockLanguageModelV3({
    async doStream({ prompt }) {
      const last = prompt.at(-1)!;
      const said: any[] =
        last.role === 'tool'
          ? [
              { type: 'text-start', id: '1' },
              { type: 'text-delta', id: '1', delta: (last.content[0] as any).output.value },
              { type: 'text-end', id: '1' },
            ]
          : [{ type: 'tool-call', toolCallId: 'c1', toolName, input: JSON.stringify(input) }];
      const finishReason = { unified: last.role === 'tool' ? 'stop' : 'tool-calls' };
      const finish = { type: 'finish', finishReason, usage: { inputTokens: {}, outputTokens: {} } };
      return { stream: simulateReadableStream({ chunks: [...said, finish] }) };
    },
  });
