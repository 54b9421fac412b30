import { expect, test } from 'vitest';
import { newDatabase } from '../support/database.js';
import { samplesIn, scrape } from '../support/metrics.js';
import { startServer } from '../support/server.js';

test('troupe_storage_bytes grows with the tables', async () => {
  const server = await startServer((turn) => turn.text, newDatabase());
  const bytes = async () => samplesIn(await scrape(server)).troupe_storage_bytes;
  const empty = await bytes();
  expect(empty).toBeGreaterThan(0);
  await server.send('hello');
  expect(await bytes()).toBeGreaterThan(empty);
});
