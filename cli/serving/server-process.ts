import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';
import { Secrets } from '../../runtime/services/secrets.js';
import { shellWord, TROUPE } from '../../storage/shell.js';
import type { Values } from '../../runtime/option-kinds.js';
import type { SERVER_OPTIONS } from '../../transport/server/options.js';
import { isDurable, type Whereabouts } from '../../transport/server/homes.js';
import { checkReach, type Server, serveSet } from '../../transport/server/serve.js';
import { ServiceSet } from '../../transport/server/service-set.js';
import { type Member, settingsFor } from '../../transport/server/set-members.js';
import { pathOf } from '../../transport/card/interfaces.js';
import { type DATABASE_URL_OPTIONS, databaseUrlFrom } from '../database-url.js';
import type { LoadedAgent } from '../loading/agent-file.js';
import { type ChosenAgent, loadAgents } from '../loading/agents.js';
import { typedIn } from '../loading/typed-paths.js';
import type { CONSOLE_OPTIONS } from './console-options.js';
import { exampleRequest } from './example-request.js';
import { ECHO_MS, exit, exitWith } from '../exit.js';
import type { AGENTS_OPTIONS, SERVER_AUTH_OPTIONS } from '../options.js';
import { serverAuthFromFlags } from './server-auth.js';

export interface ServeFlags {
  /** Each a path, or NAME=PATH. */
  files: string[];
  agent: Values<typeof AGENTS_OPTIONS>;
  auth: Values<typeof SERVER_AUTH_OPTIONS>;
  server: Values<typeof SERVER_OPTIONS>;
  database?: Values<typeof DATABASE_URL_OPTIONS>;
  console: Values<typeof CONSOLE_OPTIONS>;
  printExample: boolean;
}

/** It spells out what a variable gave, since that may have been set for the server alone. */
function rebindCommand(
  { file, entry, loaded: { model } }: ChosenAgent,
  { stateDir, databaseSchema, allowGroupAccess }: Whereabouts,
  database: ServeFlags['database'],
): string {
  // A word that starts with a dash would be read as a flag.
  const paths = [stateDir ?? [], file].flat().map((path) => path.replace(/^-/, './-'));
  const inDatabase = stateDir === undefined && {
    'database-url-env': database?.databaseUrlEnv,
    'database-url-file': database?.databaseUrlFile,
    'database-schema': databaseSchema,
  };
  const flags = Object.entries({ entry, model, ...inDatabase }).flatMap(([flag, value]) => {
    if (value === undefined) return [];
    return value.startsWith('-') ? [`--${flag}=${value}`] : [`--${flag}`, value];
  });
  if (allowGroupAccess) flags.push('--allow-group-access');
  return `${TROUPE} state rebind ${[...paths, ...flags].map(shellWord).join(' ')}`;
}

async function bindingFor(loaded: LoadedAgent): Promise<Record<string, string>> {
  const { fingerprint } = await import('../loading/fingerprint.js');
  return fingerprint(loaded);
}

/** Tells of a mistake, and ends the process. */
type End = (error: unknown) => Promise<never>;

const STRAY_ERRORS = ['uncaughtException', 'unhandledRejection'];

/**
 * Until the returned function is called, a promise or a timer that the file left behind as it
 * loaded ends the command. Node's own report of it would quote any secret.
 */
function refuseStrayErrors(file: string, end: End): () => void {
  const refuse = (error: unknown): void => {
    const said = new Secrets().redact(messageOf(error));
    const message = `${file} left an error unhandled as it loaded: ${said}`;
    void end(new A2AConfigError(message, { cause: error }));
  };
  for (const event of STRAY_ERRORS) process.on(event, refuse);
  return () => STRAY_ERRORS.forEach((event) => process.off(event, refuse));
}

/** A promise or a timer that one turn left behind must not end every other task. */
function outliveStrayErrors({ log, secrets }: ServiceSet): void {
  for (const event of STRAY_ERRORS) {
    process.on(event, (error) => log.error({ stack: secrets.stackOf(error) }, event));
  }
  // Or a closed pipe would be an error whose logging is another.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
}

/** How long a server that has stopped waits for the reader of what its agent has printed. */
const LAST_LINES_MS = 1000;

function stopOnSignal(server: Server, { log }: ServiceSet): void {
  const fail = (error: unknown): Promise<never> => exitWith(error, LAST_LINES_MS);
  let firstAt: number | undefined;
  const stop = (signal: string): void => {
    if (firstAt === undefined) {
      firstAt = Date.now();
      log.info({ signal }, 'stopping once running turns end; signal again to interrupt them');
      server.close().then(() => exit(0, LAST_LINES_MS), fail);
    } else if (Date.now() - firstAt > ECHO_MS) {
      server.close({ graceMs: 0 }).catch(fail);
    }
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
}

/** As a start would have, had it found the damage. The other agents of a set get their grace. */
function stopOnDamage(server: Server, { services }: ServiceSet): void {
  void Promise.race(services.map(({ damaged }) => damaged.promise)).then(async (damage) => {
    await server.close().catch(() => {});
    await exitWith(damage, LAST_LINES_MS);
  });
}

/** The first line is the base URL alone, for scripts to read. */
function greet(
  { url, grpcAddress: grpc }: Server,
  { services }: ServiceSet,
  { consoleUrl, printExample }: { consoleUrl?: string; printExample: boolean },
): void {
  const print = (line: string): unknown => process.stdout.write(`${line}\n`);
  for (const { log, name, agent, whereabouts: state } of services) {
    log.info({ agent: name ?? agent.name, state, grpc }, 'serving');
  }
  print(
    [url, ...services.flatMap((one) => (one.name ? `${one.name}: ${url}${pathOf(one)}` : []))].join(
      '\n',
    ),
  );
  if (consoleUrl) print(`Console: ${consoleUrl}`);
  if (!printExample) return;
  const requests = services.map((one) => exampleRequest(url + pathOf(one), one));
  print(`\nTry it, with a new messageId for each new message:\n\n${requests.join('\n\n')}\n`);
}

/** `troupe serve`: everything that can be wrong is found before the port or the state is touched. */
export async function runServer(flags: ServeFlags, end: End = exitWith): Promise<void> {
  const given = { ...flags.server, databaseUrl: flags.database && databaseUrlFrom(flags.database) };
  checkReach(flags.server);
  const auth = await serverAuthFromFlags(flags.auth, flags.server);
  const liveConsole = flags.console.open
    ? new (await import('./live-console.js')).LiveConsole(flags.console)
    : undefined;
  const stopRefusing = refuseStrayErrors(flags.files.join(' or '), end);
  const folder = process.cwd();
  // Shared with the server, so that each keeps the other's secrets out of errors.
  const secrets = new Secrets();
  const members: Member[] = [];
  for (const one of await loadAgents(flags.files, flags.agent, secrets)) {
    members.push({
      name: one.name,
      servable: one.loaded.agent,
      binding: isDurable(given) ? await bindingFor(one.loaded) : undefined,
      rebindCommand: rebindCommand(one, settingsFor(one.name, given), flags.database),
    });
  }
  const settings = {
    ...typedIn(folder, given),
    auth: typedIn(folder, auth),
    inspect: liveConsole?.actors.inspect,
  };
  const set = await ServiceSet.prepare(members, settings, secrets);
  const consoleUrl = await liveConsole?.open(set);
  stopRefusing();
  outliveStrayErrors(set);
  const server = await serveSet(set);

  stopOnSignal(server, set);
  stopOnDamage(server, set);
  greet(server, set, { consoleUrl, printExample: flags.printExample });
}
