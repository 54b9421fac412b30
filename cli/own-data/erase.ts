import { createInterface } from 'node:readline';
import { type ErasureTarget, planErasure } from '../../runtime/operations/erasure-plan.js';
import type { EraseResponse } from '../../runtime/operations/own-data.js';
import type { StoreReader } from '../../storage/store.js';
import { terminalText } from '../../transport/server/terminal-text.js';
import { type Arguments, readClientFlags } from '../client/flags.js';
import type { Run } from '../client/run.js';
import { UsageError } from '../exit.js';
import { printerFor } from '../state-output.js';
import type { Place } from '../state-site.js';
import { ERASE_FLAGS } from './flags.js';

/** Stands for the owner of a task that is not there. */
const ANYONE = 'any principal';

const NO_AGENT =
  'this command has no agent, so it cancels no remote subagent of a waiting task; a server does, with -a URL';

function subjectOf({ principal, contextId, taskId }: ErasureTarget): string {
  if (taskId !== undefined) return `task ${JSON.stringify(taskId)} of ${principal}`;
  return contextId === undefined
    ? principal
    : `context ${JSON.stringify(contextId)} of ${principal}`;
}

function linesOf(verb: string, what: EraseResponse): string[] {
  const { principal, tasks, sessions, unfinished, keptContextId } = what;
  const subject = subjectOf(what);
  if (tasks + sessions === 0) {
    const lacksKind = !principal.includes(':') && ![ANYONE, 'anonymous'].includes(principal);
    const hint = lacksKind ? `; a principal has its kind first, as in user:${principal}` : '';
    return [`nothing is stored for ${subject}${hint}`];
  }
  return [
    `${verb} ${subject}: ${tasks} task(s) and ${sessions} session(s)`,
    ...(unfinished ? [`${unfinished} unfinished task(s) would be canceled first`] : []),
    ...(keptContextId === undefined
      ? []
      : [
          `its context ${JSON.stringify(keptContextId)} has other tasks, so it keeps its state, history and ` +
            'artifacts, which may hold what was said in this task; --context-id in place of --task-id erases it all',
        ]),
  ];
}

const tell = (line: string): unknown =>
  process.stderr.write(`troupe: ${terminalText(line.replaceAll('\n', '\\n'))}\n`);

/** The end of the input is a no. */
async function isConfirmed(): Promise<boolean> {
  process.stderr.write('Erase this for good? [y/N] ');
  for await (const answer of createInterface({ input: process.stdin })) {
    if (!process.stdin.isTTY) process.stderr.write('\n');
    return /^y(es)?$/i.test(answer.trim());
  }
  process.stderr.write('\n');
  return false;
}

/** One run of the command: what it was asked, and what it says before and after. */
class Dialogue {
  readonly named: Partial<ErasureTarget>;
  readonly all?: boolean;
  exitCode = 0;
  readonly #flags: { yes?: boolean; dryRun?: boolean };
  readonly #print: ReturnType<typeof printerFor>;
  #keptContextId?: string;

  constructor(argv: Arguments) {
    const { all, yes, dryRun, ...named } = readClientFlags(ERASE_FLAGS, argv);
    if (!!all === Object.values(named).some((id) => id !== undefined)) {
      throw new UsageError(
        'say what to erase with --principal, --context-id or --task-id; or else give --all',
      );
    }
    [this.named, this.all, this.#flags] = [named, all, { yes, dryRun }];
    this.#print = printerFor(argv);
  }

  /** Resolves with what is to go, if anything is. */
  async propose(plan: EraseResponse): Promise<ErasureTarget | undefined> {
    const { principal, contextId, taskId, tasks, sessions } = plan;
    this.#keptContextId = plan.keptContextId;
    const lines = linesOf('would erase', plan);
    if (this.#flags.dryRun || tasks + sessions === 0) {
      this.#print(plan, lines);
      return undefined;
    }
    if (this.#flags.yes) return { principal, contextId, taskId };
    lines.forEach(tell);
    if (await isConfirmed()) return { principal, contextId, taskId };
    tell('nothing was erased; --yes erases without asking');
    this.exitCode = 1;
    return undefined;
  }

  report(erased: EraseResponse): void {
    const done = { ...erased, keptContextId: this.#keptContextId };
    this.#print(done, linesOf('erased', done));
  }
}

export async function onServer(run: Run): Promise<number> {
  const { argv, remote } = run;
  const dialogue = new Dialogue(argv);
  const { named, all } = dialogue;
  const target = await dialogue.propose(await remote.erase({ ...named, all, dryRun: true }));
  if (target) dialogue.report(await remote.erase(target, run.callOptions()));
  return dialogue.exitCode;
}

async function ownerOf(store: StoreReader, taskId = ''): Promise<string> {
  return (await store.tasks.get(taskId))?.principal ?? ANYONE;
}

export async function onStore(place: Place, argv: Arguments): Promise<number> {
  const dialogue = new Dialogue(argv);
  const { principal, ...ids } = dialogue.named;
  if (principal === undefined && ids.taskId === undefined) {
    throw new UsageError('without a server there is no caller, so say whose data with --principal');
  }
  const { eraseStored } = await import('../../transport/server/erase.js');
  const erased = await eraseStored(place, async (store) => {
    const target = { principal: principal ?? (await ownerOf(store, ids.taskId)), ...ids };
    const plan = await planErasure(store, target);
    if (plan.unfinished > 0) tell(NO_AGENT);
    return dialogue.propose({ ...target, ...plan });
  });
  if (erased) dialogue.report(erased);
  return dialogue.exitCode;
}
