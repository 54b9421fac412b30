/** `npm run bench -- [ROW…] [--rounds N] [--quick] [--no-database]` prints the tables of docs/performance.md. */
import { availableParallelism, cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import * as DATABASE_ROWS from './database-rows.mjs';
import { ROWS as PLAIN_ROWS } from './rows.mjs';

const { values, positionals } = parseArgs({
  options: {
    rounds: { type: 'string', default: '5' },
    quick: { type: 'boolean' },
    'no-database': { type: 'boolean' },
  },
  allowPositionals: true,
});
const ROWS = values['no-database'] ? PLAIN_ROWS : { ...PLAIN_ROWS, ...DATABASE_ROWS };
const unknown = positionals.find((name) => !Object.hasOwn(ROWS, name));
if (unknown)
  throw new Error(`there is no row ${unknown}; choose from ${Object.keys(ROWS).join(', ')}`);

// With this set, every Node process first reads all root certificates, which flatters the ratios.
delete process.env.NODE_EXTRA_CA_CERTS;

const plan = values.quick
  ? { rounds: 1, scale: (size) => Math.ceil(size / 200) }
  : { rounds: Number(values.rounds), scale: (size) => size };

const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(
  `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}`,
);
if (values.quick)
  console.log('A quick run shows that the benchmark works. Its figures mean nothing.');
for (const name of positionals.length > 0 ? positionals : Object.keys(ROWS)) await ROWS[name](plan);
