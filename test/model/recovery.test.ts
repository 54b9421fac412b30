import { expect, test } from 'vitest';
import { PATIENCE, runs } from '../support/depth.js';
import { folder } from '../support/files.js';
import { checkHistories } from './runtime/histories.js';
import { directoryIn } from './runtime/media.js';

test(
  'no history of calls, faults and restarts breaks a promise',
  { timeout: PATIENCE },
  async () => {
    const root = folder();
    const tally = await checkHistories(() => directoryIn(root), runs(200, 10_000));

    const each = (kind: string, names: string) =>
      names.split(', ').map((name) => `${kind} ${name}`);
    expect(
      tally.missing([
        ...each('status:', 'completed, input_required, auth_required, rejected, canceled'),
        ...each('failed:', 'crash, shutdown, storage, agent threw'),
        ...each('failed:', 'timeout, pause timeout, stuck session'),
        ...each('refused:', 'TASK_NOT_FOUND, TASK_NOT_CANCELABLE, UNSUPPORTED_OPERATION'),
        ...each('refused:', 'DUPLICATE_MESSAGE_ID, LIMIT_REACHED, NOT_ACCEPTING_WORK'),
        'refused: STORAGE_FAILED',
        ...each('write:', 'fails, crash before, crash after'),
        ...each('crash while', 'serving, recovering'),
        ...each('task dropped at', 'creation, start'),
        ...each('session dropped at', 'creation, start'),
        ...each('events read by', 'send, subscribe, replay'),
        ...each('late', 'write, result'),
        ...each('abandoned a pause that was', 'stored, lost'),
        ...each('receiver', 'accepts, refuses, is gone'),
        ...each('webhook', 'replaced, given up'),
        'post repeated',
        'writes that shared a transaction',
        'parked',
        'kept turn started',
        'credential asked for again',
      ]),
    ).toEqual([]);
  },
);
