/**
 * `npm run bench -- [ROW…] [--rounds N] [--quick] [--no-database] [--without PEER]…`
 * prints the tables of docs/performance.md.
 */
import { availableParallelism, cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { PEERS, whyAbsent } from './contestants.mjs';
import * as DATABASE_ROWS from './database-rows.mjs';
import { ROWS as PLAIN_ROWS } from './rows.mjs';

const { values, positionals } = parseArgs({
  options: {
    rounds: { type: 'string', default: '5' },
    quick: { type: 'boolean' },
    'no-database': { type: 'boolean' },
    without: { type: 'string', multiple: true, default: [] },
  },
  allowPositionals: true,
});
const ROWS = values['no-database'] ? PLAIN_ROWS : { ...PLAIN_ROWS, ...DATABASE_ROWS };
const unknown = positionals.find((name) => !Object.hasOwn(ROWS, name));
if (unknown)
  throw new Error(`there is no row ${unknown}; choose from ${Object.keys(ROWS).join(', ')}`);
const stranger = values.without.find((name) => !PEERS.includes(name));
if (stranger) throw new Error(`there is no peer ${stranger}; choose from ${PEERS.join('; ')}`);

// With this set, every Node process first reads all root certificates, which flatters the ratios.
delete process.env.NODE_EXTRA_CA_CERTS;

const absent = new Map(
  PEERS.map((peer) => [peer, values.without.includes(peer) ? 'as asked' : whyAbsent(peer)]),
);
const present = (names) => names.filter((name) => !absent.get(name));
const plan = values.quick
  ? { present, rounds: 1, scale: (size) => Math.ceil(size / 200) }
  : { present, rounds: Number(values.rounds), scale: (size) => size };

const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(
  `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}, ${memory}`,
);
if (values.quick)
  console.log('A quick run shows that the benchmark works. Its figures mean nothing.');
for (const [peer, why] of absent) if (why) console.log(`${peer} is left out: ${why}.`);
for (const name of positionals.length > 0 ? positionals : Object.keys(ROWS)) await ROWS[name](plan);
