/** SQL as it is written: `troupe.` stands for the schema, and each value becomes a parameter. */
export class Sql {
  readonly #pieces: readonly string[];
  readonly #values: unknown[];

  constructor(pieces: readonly string[], values: unknown[] = []) {
    this.#pieces = pieces;
    this.#values = values;
  }

  /** Appends its parameters to `values`. */
  render(values: unknown[]): string {
    return this.#pieces.reduce((text, piece, index) => {
      const value = this.#values[index - 1];
      return (
        text + (value instanceof Sql ? value.render(values) : `$${values.push(value)}`) + piece
      );
    });
  }
}

export function sql(pieces: TemplateStringsArray, ...values: unknown[]): Sql {
  return new Sql(pieces, values);
}

/** Resolves with the rows. Statements are sent at once, and run in the order they were given. */
export type Query = <Row = object>(statement: Sql) => Promise<Row[]>;

type ColumnType = 'text' | 'int' | 'bigint' | 'float8' | 'boolean' | 'uuid' | 'json';

export type Columns<Row> = { [Name in keyof Row & string]?: ColumnType };

/**
 * Rows as a table named `given`, so that one statement writes any number. A `json` column takes
 * JSON text. PostgreSQL's own ways from JSON to rows refuse a NUL anywhere in it.
 */
export function given<Row>(rows: Row[], columns: Columns<Row>): Sql {
  const names = Object.keys(columns) as (keyof Row & string)[];
  const casts = names.map((name, index) =>
    index < names.length - 1
      ? `::${columns[name]}[], `
      : `::${columns[name]}[]) AS given (${names.join(', ')})`,
  );
  return new Sql(
    ['unnest(', ...casts],
    names.map((name) => rows.map((row) => row[name])),
  );
}

/** The database's time, in milliseconds since the epoch. */
export const NOW = sql`(extract(epoch FROM clock_timestamp()) * 1000)::bigint`;
