import { expect, test, vi } from 'vitest';
import { ANSWERS_URI } from '../../machines/protocol/extensions.js';
import { resultText, stateOf, statusText } from '../support/rpc.js';
import { startRuntime } from '../support/runtime.js';
import { startServer } from '../support/server.js';

/** Asks again after every answer, and notes what it is told. */
async function serveAsker(resumable = false) {
  const heard: string[] = [];
  const server = await startServer({
    description: 'Asks',
    resumable,
    async run(turn) {
      if (!resumable) return (heard.push(turn.text), turn.inputRequired('Again?'));
      for (let { text } = turn; ; { text } = await turn.ask('again', 'Again?')) {
        await turn.step('note', () => void heard.push(text));
      }
    },
  });
  return { ...server, heard };
}

const answering = ({ id, status }) => ({
  taskId: id,
  metadata: { [ANSWERS_URI]: { messageId: status.message.messageId } },
});

test.each([false, true])(
  'a late answer does not reach the next question, even in the same words (resumable: %s)',
  async (resumable) => {
    const { send, trySend, get, heard } = await serveAsker(resumable);
    const first = await send('go');
    const second = await send('early', answering(first));
    expect(statusText(second)).toBe(statusText(first));
    expect((await trySend('late', answering(first))).reason).toBe('QUESTION_CHANGED');
    expect(await get(first.id)).toEqual(second);
    await send('in time', answering(second));
    expect(heard).toEqual(['go', 'early', 'in time']);
  },
);

test('a question that is asked again, after a wait beside it, is still the one that was named', async () => {
  const { send, get } = await startServer({
    description: 'Asks while it sleeps',
    resumable: true,
    async run(turn) {
      const nap = turn.sleep('nap', 500).then(() => turn.write('awake '));
      const [answer] = await Promise.all([turn.ask('who', 'Who?'), nap]);
      await turn.write(answer.text);
    },
  });
  const asked = await send('go');
  const isAskedAgain = (task) => stateOf(task) === 'input_required' && resultText(task) !== '';
  await expect.poll(async () => isAskedAgain(await get(asked.id))).toBe(true);
  const done = await send('Ada', answering(asked));
  expect(resultText(done)).toBe('awake Ada');
  expect(done.history.map(({ parts }) => parts[0].text)).toEqual(['go', 'Who?', 'Ada']);
});

test('of many answers at once, one counts', async () => {
  const { send, trySend, heard } = await serveAsker();
  const asked = await send('go');
  const answers = await Promise.all(
    Array.from({ length: 20 }, (_, n) => trySend(`${n}`, answering(asked))),
  );
  expect(answers.filter(({ reason }) => reason === 'QUESTION_CHANGED')).toHaveLength(19);
  expect(heard).toHaveLength(2);
});

test('an answer is refused if its question changes after it was looked up', async () => {
  const { send, get, store } = await startRuntime({ run: (turn) => turn.inputRequired(turn.text) });
  const first = await send('Deploy to staging?');
  const events = store.tasks.events.bind(store.tasks);
  vi.spyOn(store.tasks, 'events').mockImplementationOnce(async (...query) => {
    const found = await events(...query);
    await send('Drop the database?', { taskId: first.id });
    return found;
  });
  await expect(send('yes', answering(first))).rejects.toMatchObject({ reason: 'QUESTION_CHANGED' });
  expect(statusText(await get(first.id))).toBe('Drop the database?');
});

test('the answer that counted gets its task when it is sent again', async () => {
  const { send, heard } = await serveAsker();
  const answer = { ...answering(await send('go')), messageId: 'once' };
  await send('yes', answer);
  expect(stateOf(await send('yes', answer))).toBe('input_required');
  expect(heard).toEqual(['go', 'yes']);
});

test('a question that is named badly, or without its task, is refused by its field', async () => {
  const { send, trySend, heard } = await serveAsker();
  const { taskId, metadata } = answering(await send('go'));
  for (const fields of [{ metadata }, { taskId, metadata: { [ANSWERS_URI]: 'that one' } }]) {
    expect((await trySend('yes', fields)).error.message).toContain(`${ANSWERS_URI}.messageId must`);
  }
  expect(heard).toEqual(['go']);
});
