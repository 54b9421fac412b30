import { given, type Columns, type Query, type Sql, sql } from './sql.js';

interface Reader<Wish, Row> {
  wish: Wish;
  resolve(rows: Row[]): void;
  reject(error: unknown): void;
}

/**
 * A read that many tasks make at about the same time. Those that gather in one turn of the event loop
 * share a statement, which runs `select` for each with its wish as the row `given`. `OFFSET 0` keeps
 * the planner from making a join of that, which might scan the table.
 */
export function gathered<Wish extends object, Row>(
  query: Query,
  columns: Columns<Wish>,
  select: Sql,
  order?: Sql,
): (wish: Wish) => Promise<Row[]> {
  const waiting: Reader<Wish, Row>[] = [];

  async function read(readers: Reader<Wish, Row>[]): Promise<void> {
    const wishes = readers.map(({ wish }, reader) => ({ reader, ...wish }));
    const found = readers.map((): Row[] => []);
    try {
      const rows = await query<{ reader: number }>(sql`
        SELECT given.reader, found.* FROM ${given(wishes, { ...columns, reader: 'int' })},
        LATERAL (${select} OFFSET 0) AS found ${order ? sql`ORDER BY ${order}` : sql``}`);
      for (const { reader, ...row } of rows) found[reader]?.push(row as Row);
      readers.forEach((reader, index) => reader.resolve(found[index] ?? []));
    } catch (error) {
      for (const reader of readers) reader.reject(error);
    }
  }

  return (wish) =>
    new Promise((resolve, reject) => {
      if (waiting.push({ wish, resolve, reject }) > 1) return;
      setImmediate(() => void read(waiting.splice(0)));
    });
}
