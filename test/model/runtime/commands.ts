import fc from 'fast-check';
import type { Delivery } from './callers.js';
import type { Manner } from './cast.js';
import type { Fate } from './disk.js';
import { type Ending, isPaused, isTerminal, type Model, PRINCIPALS } from './model.js';
import { pauseOf, type Reply, webhooksOf } from './webhooks.js';
import type { World } from './world.js';

type Command = fc.AsyncCommand<Model, World>;

/** How many of the things in flight happen before the next command. Few make races. */
const pace = fc.oneof(fc.constant(Infinity), fc.nat(2), fc.nat(8));

/** Which of the candidates, counted back from the newest. */
const which = fc.nat(5);
const pick = <T>(candidates: T[], back: number) => candidates.at(-1 - (back % candidates.length));

const delivery = fc.constantFrom<Delivery>('immediate', 'blocking', 'streaming');
const manner = fc.oneof(
  fc.constantFrom<Manner>('heeds its signal', 'ignores its signal'),
  fc.constantFrom<Manner>('completed', 'completed', 'input_required', 'auth_required'),
);
const seldom = fc.constantFrom(false, false, false, false, true);

const webhookId = fc.constantFrom('w1', 'w1', 'w2');
const webhook = fc.record({
  id: webhookId,
  url: fc.constantFrom('https://a.test', 'https://b.test'),
});
const inlineWebhook = fc.option(webhook, { nil: undefined, freq: 2 });

export const bounds = fc.record({
  maxTasks: fc.constantFrom(100, 6, 3),
  maxTasksPerPrincipal: fc.constantFrom(100, 4, 2),
  maxSessions: fc.constantFrom(100, 2, 1),
});

function command<Given>(
  name: string,
  weight: number,
  fields: { [Name in keyof Given]: fc.Arbitrary<Given[Name]> },
  act: (given: Given, model: Model, world: World) => unknown,
  { needsServer = true } = {},
) {
  const arbitrary = fc.tuple(fc.record(fields), pace).map(([given, steps]): Command => ({
    check: () => true,
    async run(model, world) {
      if (needsServer) await world.ready();
      world.callers.noteRace();
      if (act(given as Given, model, world) === false) return;
      model.tally.add(`command: ${name}`);
      world.callers.review();
      await world.proceed(steps);
    },
    toString: () => `\n${name} ${JSON.stringify(given)} then ${steps}`,
  }));
  return { arbitrary, weight };
}

/** A command on one of the candidates. With none, it is skipped. */
function commandOn<Given, T>(
  name: string,
  weight: number,
  candidates: (model: Model, world: World) => T[],
  fields: { [Name in keyof Given]: fc.Arbitrary<Given[Name]> },
  act: (chosen: T, given: Given, world: World) => unknown,
) {
  return command<any>(name, weight, { which, ...fields }, (given, model, world) => {
    const chosen = pick(candidates(model, world), given.which);
    return chosen !== undefined && act(chosen, given, world);
  });
}

function newMessage({ callers }: World, manner: Manner, fields: object) {
  const messageId = `m${callers.sent.length}`;
  const parts = [{ text: messageId }];
  return { messageId, role: 'ROLE_USER', parts, metadata: { manner }, ...fields };
}

const callerOf = ({ principal }, stranger: boolean) =>
  stranger ? PRINCIPALS.find((other) => other !== principal)! : principal;

const anyTask = ({ tasks }: Model) => [...tasks.values()];
const unfinished = ({ kept }: Model) => kept.filter((task) => !isTerminal(task));
const paused = ({ kept }: Model) => kept.filter(isPaused);
const running = (model: Model) => model.running;

const followUp = (name: string, weight: number, tasks: typeof anyTask) =>
  commandOn(
    name,
    weight,
    tasks,
    { delivery, manner, stranger: seldom, inlineWebhook },
    (task, given, world) => {
      const message = newMessage(world, given.manner, { taskId: task.id });
      world.callers.send(
        callerOf(task, given.stranger),
        message,
        given.delivery,
        given.inlineWebhook,
      );
    },
  );

const callOn = (name: 'get' | 'cancel' | 'subscribe', weight: number, tasks: typeof anyTask) =>
  commandOn(name, weight, tasks, { stranger: seldom }, (task, { stranger }, { callers }) =>
    callers[name](callerOf(task, stranger), task.id),
  );

const end = (name: string, weight: number, ...endings: Ending[]) =>
  commandOn(name, weight, running, { ending: fc.constantFrom(...endings) }, (turn, given, world) =>
    world.cast.end(turn, given.ending),
  );

const fault = (name: string, weight: number, fates: fc.Arbitrary<Fate[]>) =>
  command(
    name,
    weight,
    { after: fc.nat(2), fates },
    (given, _, world) => (world.faults = [...Array(given.after).fill('lands'), ...given.fates]),
    { needsServer: false },
  );

const hook = (name: string, weight: number, webhook: fc.Arbitrary<{ id: string }>) =>
  commandOn(name, weight, anyTask, { webhook, stranger: seldom }, (task, given, { callers }) =>
    callers.hook(callerOf(task, given.stranger), task.id, given.webhook),
  );

const reply = fc.constantFrom<Reply>('accepts', 'refuses', 'refuses', 'refuses', 'is gone');

const principal = fc.constantFrom(...PRINCIPALS);

export const commands = fc.oneof(
  command(
    'send',
    24,
    { principal, contextId: fc.constantFrom('a', 'a', 'b', 'c'), delivery, manner, inlineWebhook },
    ({ principal, contextId, delivery, manner, inlineWebhook }, _, world) =>
      world.callers.send(
        principal,
        newMessage(world, manner, { contextId }),
        delivery,
        inlineWebhook,
      ),
  ),
  commandOn(
    'resend',
    8,
    (_, { callers }) => callers.sent,
    { delivery, altered: seldom, stranger: seldom },
    (sent, { delivery, altered, stranger }, { callers }) => {
      const parts = altered ? [{ text: `altered${callers.sent.length}` }] : sent.message.parts;
      callers.send(callerOf(sent, stranger), { ...sent.message, parts }, delivery);
    },
  ),
  followUp('follow up', 8, paused),
  followUp('follow up out of turn', 2, anyTask),
  commandOn('resume', 2, paused, {}, (task, _, { callers }) =>
    callers.resume(task.principal, task.id),
  ),
  callOn('cancel', 6, unfinished),
  callOn('cancel', 1, anyTask),
  callOn('get', 3, anyTask),
  command('list', 2, { principal }, (given, _, { callers }) => callers.list(given.principal)),
  callOn('subscribe', 4, unfinished),
  callOn('subscribe', 1, anyTask),
  commandOn(
    'reconnect',
    4,
    (_, { callers }) => callers.readers.filter(({ lastId }) => lastId),
    {},
    (reader, _, { callers }) => callers.reconnect(reader),
  ),
  commandOn(
    'hang up',
    2,
    (_, { callers }) => callers.open,
    {},
    (call, _, { callers }) => callers.hangUp(call),
  ),
  hook('set a webhook', 3, webhook),
  hook('remove a webhook', 2, fc.record({ id: webhookId })),

  commandOn('write', 10, running, {}, (turn, _, { cast }) => cast.write(turn)),
  commandOn(
    'write from any turn',
    2,
    ({ turns }) => turns.filter(({ startedAt }) => startedAt),
    {},
    (turn, _, { cast }) => cast.write(turn),
  ),
  commandOn('progress', 2, running, {}, (turn, _, { cast }) => cast.progress(turn)),
  end('complete', 6, 'completed'),
  end('pause', 5, 'input_required', 'auth_required'),
  end('throw or reject', 3, 'failed', 'rejected'),

  command(
    'advance the clock',
    8,
    { ms: fc.constantFrom(1, 250, 1000, 5000, 5000, 20_000, 60_000) },
    ({ ms }, _, world) => world.advance(ms),
    { needsServer: false },
  ),
  fault(
    'fail commits',
    4,
    fc.constantFrom(1, 1, 2, 4).map((count) => Array(count).fill('fails')),
  ),
  fault(
    'crash at a commit',
    3,
    fc.array(fc.constantFrom<Fate>('crash before', 'crash after'), { minLength: 1, maxLength: 2 }),
  ),
  command(
    'have receivers reply',
    4,
    { replies: fc.array(reply, { maxLength: 6 }) },
    ({ replies }, _, { receivers }) => (receivers.replies = [...replies]),
  ),
  commandOn(
    "wait out a webhook's pause",
    8,
    ({ kept }) => kept.flatMap(webhooksOf).filter(({ restingSince }) => restingSince),
    {},
    (webhook, _, world) => world.advance(pauseOf(webhook)),
  ),
  command('switch the gathering of writes', 6, {}, (_, __, world) => {
    world.gathers = !world.gathers;
  }),
  command('crash', 1, {}, (_, __, world) => world.crash(), { needsServer: false }),
  command('restart', 1, { graceMs: fc.constantFrom(0, 1000) }, ({ graceMs }, _, world) =>
    world.shutDown(graceMs),
  ),
  command('change the retention', 1, { bounds }, (given, _, world) => {
    Object.assign(world.nextLimits, given.bounds);
    world.shutDown(0);
  }),
  command('switch --keep-queued', 1, {}, (_, { limits }, world) => {
    world.nextLimits.keepQueued = !limits.keepQueued;
    world.crash();
  }),
  commandOn(
    'resume, and crash',
    8,
    ({ kept }) => kept.filter(({ state }) => state === 'auth_required'),
    {},
    (task, _, world) => {
      world.faults = ['crash after'];
      world.callers.resume(task.principal, task.id);
    },
  ),
);
