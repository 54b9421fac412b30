/** What a crash has led to, in words. */
import { quote, TroupeError } from '../../machines/protocol/errors.js';
import { differences, type Doubt, doubtsIn, type Outcome } from './outcome.js';

export interface CrashPoint {
  /** Counts from 1. Give it as `only` to run this point alone. */
  number: number;
  /** Such as `in the step "pay", after its work`. */
  where: string;
  /**
   * - `same`: all ended as it does without a crash.
   * - `recovered`: so it did, although a step was in doubt.
   * - `allowed`: a step of `allowDoubt` was in doubt.
   * - `missed`: the scenario went another way, so this crash never fell.
   * - `in_doubt` and `differs` fail the test.
   */
  verdict: 'same' | 'recovered' | 'allowed' | 'missed' | 'in_doubt' | 'differs';
  /** A sentence for each thing that was found. */
  findings: string[];
}

export interface CrashReport {
  points: CrashPoint[];
  /** All of it in words. */
  text: string;
}

/** Its message is the report. */
export class CrashTestError extends TroupeError {
  readonly #report: CrashReport;

  constructor(report: CrashReport) {
    super(report.text);
    this.#report = report;
  }

  /** Not a field, or a test runner would print it all a second time. */
  get report(): CrashReport {
    return this.#report;
  }
}

const MOST_FINDINGS = 6;

const MARKS: Record<CrashPoint['verdict'], string> = {
  same: '✓',
  recovered: '✓',
  allowed: '~',
  missed: '?',
  in_doubt: '✗',
  differs: '✗',
};

const ADVICE = {
  in_doubt:
    'Nobody knows what a step in doubt did, so it is not run again. If a second run with the same key does no\n' +
    'harm, give it { idempotent: true }. Otherwise catch StepInterruptedError and find out, or accept the\n' +
    'doubt with the option allowDoubt.',
  differs:
    'After a crash, run is called again from its top, and an idempotent step runs again. Look for an effect\n' +
    'outside a step, or for a step that says it is idempotent and does not use its key.',
  notResumable:
    'This agent is not resumable, so a turn that a crash cuts off fails. To have it go on, give it\n' +
    'resumable: true, and put each of its effects in a step.',
};

export const isWrong = ({ verdict }: CrashPoint): boolean => MARKS[verdict] === '✗';

/** Compares the run with a crash to the one without. */
export function judge(
  found: Outcome,
  usual: Outcome,
  allowed: readonly string[],
): Pick<CrashPoint, 'verdict' | 'findings'> {
  // A scenario may have crashes of its own.
  const known = doubtsIn(usual).map(({ step }) => step);
  const doubts = doubtsIn(found).filter(({ step }) => !known.includes(step));
  const changes = differences(found, usual);
  const say = (rest: (doubt: Doubt) => string): string[] =>
    doubts.map((doubt) => `The step ${quote(doubt.step)} is ${rest(doubt)}.`);

  if (doubts.length === 0) return { verdict: changes[0] ? 'differs' : 'same', findings: changes };
  if (changes.length === 0) {
    return { verdict: 'recovered', findings: say(() => 'in doubt, and the outcome is the same') };
  }
  if (doubts.every(({ step }) => allowed.includes(step))) {
    return { verdict: 'allowed', findings: say(() => 'left in doubt, which is allowed') };
  }
  const left = say(({ failed }) => `left in doubt${failed ? `, and ${failed} fails` : ''}`);
  // That a task which failed has done less goes without saying.
  const hasFailed = doubts.some(({ failed }) => failed);
  return { verdict: 'in_doubt', findings: hasFailed ? left : [...left, ...changes] };
}

function linesOf({ number, where, verdict, findings }: CrashPoint, width: number): string[] {
  const more = findings.length - MOST_FINDINGS;
  const shown = [...findings.slice(0, MOST_FINDINGS), ...(more > 0 ? [`And ${more} more.`] : [])];
  return [
    `${MARKS[verdict]} ${String(number).padStart(width)}. ${where}`,
    ...shown.map((finding) => finding.replace(/^/gm, ' '.repeat(width + 6))),
  ];
}

export function reportOf(points: CrashPoint[], isResumable: boolean): CrashReport {
  const wrong = points.filter(isWrong);
  const fallen = points.filter(({ verdict }) => verdict !== 'missed').length;
  const width = String(points.at(-1)?.number).length;
  const verdicts = ['in_doubt', 'differs'] as const;
  const advice = verdicts
    .filter((verdict) => wrong.some((point) => point.verdict === verdict))
    .map((verdict) => ADVICE[isResumable ? verdict : 'notResumable']);
  const paragraphs = [
    `Crashed at ${fallen} point${fallen === 1 ? '' : 's'}, and ${wrong.length || 'none'} went wrong.`,
    points.flatMap((point) => linesOf(point, width)).join('\n'),
    ...advice,
    ...(wrong[0] && fallen > 1 ? [`To run one point alone: { only: ${wrong[0].number} }`] : []),
  ];
  return { points, text: paragraphs.join('\n\n') };
}
