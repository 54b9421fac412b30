import { A2AConfigError, quote } from '../../machines/protocol/errors.js';
import type { Agent } from '../../runtime/agent.js';
import { choice, duration, listOf, text, valuesOf } from '../../runtime/option-kinds.js';
import { type OptionTable, type Values, wholeNumber } from '../../runtime/option-kinds.js';
import { systemClock, within } from '../../runtime/services/clock.js';
import type { Servable } from '../../transport/server/servable.js';
import { type TestOptions, type TestSettings, testSettingsOf } from '../options.js';
import { Cast, rigFor, type TestAgent, testAgentOn } from '../test-agent.js';
import { differences, IGNORABLE, type Ignorable, type Outcome, outcomeOf } from './outcome.js';
import type { ScenarioEnd } from './outcome.js';
import { Chronicle, type Point } from './points.js';
import { type CrashPoint, type CrashReport, CrashTestError } from './report.js';
import { isWrong, judge, reportOf } from './report.js';

export interface CrashOptions extends TestOptions {
  /** The steps that may be left in doubt, whatever comes of that. */
  allowDoubt?: string[];
  /** What is not compared, because it is new in each run: tasks' `output`, or their `session`. */
  ignore?: Ignorable[];
  /** Crashes only at the point with this number. */
  only?: number;
  /** How long one run of the scenario may take, in real time. By default 10,000; 0 is for ever. */
  timeoutMs?: number;
}

const noFlag = { flag: '', describe: '' };

const CRASH_OPTIONS = {
  allowDoubt: { ...noFlag, kind: listOf(text('STEP')) },
  ignore: { ...noFlag, kind: listOf(choice(...IGNORABLE)) },
  only: { ...noFlag, kind: wholeNumber(1) },
  timeoutMs: { ...noFlag, kind: duration, default: '10s' },
} satisfies OptionTable;

type Scenario = (agent: TestAgent) => unknown;

interface Plan extends Values<typeof CRASH_OPTIONS> {
  agent: Agent;
  cast: Cast;
  settings: TestSettings;
  scenario: Scenario;
}

interface Run extends Outcome {
  points: Point[];
  hasCrashed: boolean;
}

async function play({ scenario, timeoutMs }: Plan, agent: TestAgent): Promise<ScenarioEnd> {
  const playing = (async () => scenario(agent))().then(
    (returned) => ({ returned }),
    (thrown: unknown) => ({ thrown }),
  );
  if (await within(systemClock, timeoutMs || Infinity, playing)) return playing;
  return { thrown: new A2AConfigError(`it had not ended after ${timeoutMs} ms (timeoutMs)`) };
}

/** Runs the scenario on an empty disk, with a crash at `point` if that is given. */
async function runOnce(plan: Plan, point?: Point): Promise<Run> {
  const { cast, settings, ignore = [] } = plan;
  const rig = rigFor(plan.agent, cast, settings);
  const agent = testAgentOn(rig, cast, settings);
  const chronicle = new Chronicle();
  let hasCrashed = false;
  rig.saboteurs.add((commit) => {
    if (hasCrashed) return undefined;
    const keys = chronicle.note(commit);
    hasCrashed = point !== undefined && keys.includes(point.key);
    return hasCrashed ? point?.side : undefined;
  });
  try {
    // The run is not over until what the scenario set going has come to rest.
    const end = await play(plan, { ...agent, close: async () => {} });
    await rig.settle();
    return { ...(await outcomeOf(rig.store, end, ignore)), points: chronicle.points, hasCrashed };
  } finally {
    await agent.close().catch((error: unknown) => point ?? Promise.reject(error));
  }
}

/** Twice, since a scenario that differs from itself would have every crash blamed for that. */
async function runWithoutCrash(plan: Plan): Promise<Run> {
  const usual = await runOnce(plan);
  if ('thrown' in usual.end) throw usual.end.thrown;
  if (usual.points.length === 0) {
    throw new A2AConfigError('the scenario started no task; await a call of the agent it is given');
  }
  const [first, ...others] = usual.tasks.values();
  if (first && [first, ...others].every(({ state, steps }) => state === 'failed' && !steps[0])) {
    throw new A2AConfigError(
      `with no crash at all, the agent fails before any step, so there is nothing to test: ${first.status}`,
    );
  }
  const changes = differences(await runOnce(plan), usual);
  if (changes.length === 0) return usual;
  throw new A2AConfigError(
    `the scenario ends differently the second time, with no crash at all:\n\n${changes.join('\n')}\n\n` +
      "Reset your fakes at the top of the scenario. If the agent's output or session is new each " +
      'time, leave it out with the option ignore.',
  );
}

async function crashAtEach(plan: Plan): Promise<CrashPoint[]> {
  const { only, allowDoubt = [] } = plan;
  const usual = await runWithoutCrash(plan);
  const { points, tasks } = usual;
  if (only !== undefined && only > points.length) {
    throw new A2AConfigError(`only is ${only}, but the scenario has ${points.length} points`);
  }
  const steps = [...tasks.values()].flatMap((task) => task.steps.map(({ name }) => name));
  const unknown = allowDoubt.find((name) => !steps.includes(name));
  if (unknown !== undefined) {
    const known = [...new Set(steps)].map(quote).join(', ') || 'none';
    throw new A2AConfigError(`allowDoubt names ${quote(unknown)}, but the steps are: ${known}`);
  }

  const names = new Map(Array.from(tasks, ([name, { id }]) => [id, name]));
  const judged: CrashPoint[] = [];
  for (const [index, point] of points.entries()) {
    const number = index + 1;
    if (number !== (only ?? number)) continue;
    const task = names.size > 1 && names.get(point.taskId);
    const where = task ? `${point.where}, in ${task}` : point.where;
    const run = await runOnce(plan, point);
    const missed = ['The scenario went another way, and never came to this point.'];
    const verdict = run.hasCrashed
      ? judge(run, usual, allowDoubt)
      : { verdict: 'missed' as const, findings: missed };
    judged.push({ number, where, ...verdict });
  }
  return judged;
}

/**
 * Runs a scenario once for each point at which the server could crash, with a crash there. Rejects
 * with a `CrashTestError` that names each point after which a step is left in doubt or something ends
 * differently: what the scenario returns, a task, or its session.
 *
 * @example
 * await crashAtEveryStep(refunds, async (agent) => {
 *   bank.reset();
 *   const { id } = await agent.send('A-17');
 *   await agent.answer(id, 'yes');
 *   return bank.payments;
 * });
 */
export async function crashAtEveryStep(
  servable: Servable,
  scenario: Scenario,
  options: CrashOptions = {},
): Promise<CrashReport> {
  if (typeof scenario !== 'function') {
    throw new A2AConfigError('the scenario must be a function, which is given a test agent');
  }
  const { allowDoubt, ignore, only, timeoutMs, ...others } = options;
  const own = valuesOf(CRASH_OPTIONS, { allowDoubt, ignore, only, timeoutMs });
  const settings = testSettingsOf(others, Object.keys(CRASH_OPTIONS));
  const cast = new Cast();
  try {
    const agent = await cast.add(servable, settings);
    const points = await crashAtEach({ ...own, agent, cast, settings, scenario });
    const report = reportOf(points, !!agent.resumable);
    if (points.some(isWrong)) throw new CrashTestError(report);
    return report;
  } finally {
    await cast.close();
  }
}
