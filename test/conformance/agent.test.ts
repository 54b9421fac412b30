import { join } from 'node:path';
import * as sdk from '@a2a-js/sdk';
import { expect, test } from 'vitest';
import { troupeServe } from '../support/command.js';
import { ROOT } from '../support/files.js';
import { stateOf, statusText } from '../support/rpc.js';
import { startServer } from '../support/server.js';
import agent from './agent.js';

const KIT = { dedupe: false, push: true };

test('the built command serves the conformance agent, which goes by the longest prefix', async () => {
  const { send } = await troupeServe([join(ROOT, 'test/conformance/agent.ts'), '--no-dedupe']);
  const partOf = async (messageId) => (await send('x', { messageId })).artifacts[0].parts[0];
  expect(await partOf('tck-artifact-file-1')).toHaveProperty('raw');
  expect(await partOf('tck-artifact-file-url-1')).toHaveProperty('url');
  const { id: taskId } = await send('x', { messageId: 'tck-input-required' });
  expect(stateOf(await send('x', { messageId: 'tck-input-required', taskId }))).toBe(
    'input_required',
  );
  expect(statusText(await send('x', { messageId: 'tck-complete-task', taskId }))).toBe(
    'Hello from TCK',
  );
});

/** The paths of the fields that have a value. Protobuf leaves out the others. */
function fieldsOf(value: unknown, path = ''): string[] {
  if (typeof value !== 'object' || value === null) return value ? [path] : [];
  return Object.entries(value).flatMap(([key, item]) => fieldsOf(item, `${path}.${key}`));
}

const strangersIn = (type, json) => {
  const known = fieldsOf(type.toJSON(type.fromJSON(json)));
  return fieldsOf(json).filter((field) => !known.includes(field));
};

test.each(['complete-task', 'input-required', 'artifact-file', 'artifact-data', 'stream-001'])(
  'the events and the task of %s hold no field beyond the schema, and times in UTC',
  async (name) => {
    const server = await startServer(agent, KIT);
    const events = await (await server.stream('x', { messageId: `tck-${name}`, unknown: 1 })).all();
    expect(events.flatMap(({ result }) => strangersIn(sdk.StreamResponse, result))).toEqual([]);
    const page = await server.list({ includeArtifacts: true });
    expect(strangersIn(sdk.ListTasksResponse, page)).toEqual([]);
    expect(page.tasks[0].status.timestamp).toMatch(/^[\d-]{10}T[\d:]{8}\.\d{3}Z$/);
  },
);

test('the 1.0 cards hold no field beyond the schema', async () => {
  const { url, headers, result } = await startServer(agent, KIT);
  const card = await (await fetch(`${url}/.well-known/agent-card.json`, { headers })).json();
  expect(strangersIn(sdk.AgentCard, card)).toEqual([]);
  expect(strangersIn(sdk.AgentCard, await result('GetExtendedAgentCard', {}))).toEqual([]);
  expect(strangersIn(sdk.AgentCard, { ...card!, url })).toEqual(['.url']);
});

test('an empty page still has its four required fields', async () => {
  const page = await (await startServer(agent)).list();
  expect(page).toEqual({
    tasks: [],
    nextPageToken: '',
    pageSize: expect.any(Number),
    totalSize: 0,
  });
});
