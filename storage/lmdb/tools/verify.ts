import { checkDataFile } from '../data-file/check.js';
import { HiddenCommit } from '../data-file/header.js';
import { StoreDamaged } from '../../store.js';
import { checkReceipts, checkSessions } from './check-sessions.js';
import { checkTasks } from './check-tasks.js';
import { Reading } from './reading.js';

export interface Verdict {
  sound: boolean;
  /** What was gone through. Left out when the file is too damaged for that. */
  checked?: { commit: number; records: number; tasks: number; sessions: number; receipts: number };
  problemCount: number;
  /** The first of them. */
  problems: string[];
}

const PROBLEMS_LISTED = 100;

/** Checks the file, sealed or not, and then that its records agree with each other. */
export async function verifyState(directory: string): Promise<Verdict> {
  const problems = new Set<string>();
  let checked: Verdict['checked'];
  let reading: Reading | undefined;
  try {
    reading = new Reading(directory, (damage) => {
      const remedy = damage instanceof HiddenCommit ? '; a backup made now loses nothing' : '';
      problems.add(damage.message + remedy);
    });
    checkDataFile(reading.snapshot, reading.onDamage);
    const { commit, rows } = reading.snapshot.header;
    const { tasks, busySessions } = await checkTasks(reading);
    const sessions = await checkSessions(reading, busySessions);
    const receipts = await checkReceipts(reading);
    checked = { commit, records: rows.entries, tasks, sessions, receipts };
  } catch (error) {
    if (!(error instanceof StoreDamaged)) throw error;
    problems.add(error.message);
  } finally {
    reading?.close();
  }
  const listed = [...problems].slice(0, PROBLEMS_LISTED);
  return { sound: problems.size === 0, checked, problemCount: problems.size, problems: listed };
}
