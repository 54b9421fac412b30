import pg from 'pg';
import { A2AConfigError, messageOf, propertyOf } from '../../machines/protocol/errors.js';

const EXAMPLE = 'postgres://user:password@host:5432/database';

/** `pg` checks the certificate for these too, and prints a long warning to say so. */
const LIKE_VERIFY_FULL = /(?<=[?&]sslmode=)(prefer|require|verify-ca)(?=&|$)/;

/** Where the tables are. Only `url` and `secrets` hold the password. */
export class Address {
  readonly url: string;
  readonly schema: string;
  readonly secrets: string[];
  /** For messages. */
  readonly name: string;
  readonly #user?: string;

  constructor(url: string, schema: string) {
    const [, rest] = /^postgres(?:ql)?:\/\/[^/?#]*(.*)$/is.exec(url) ?? [];
    if (rest === undefined) throw new A2AConfigError(`the database URL must be like ${EXAMPLE}`);
    // Part of the password would be taken for the host, and be shown as that.
    if (rest.includes('@')) throw unreadable();
    this.url = url.includes('uselibpqcompat') ? url : url.replace(LIKE_VERIFY_FULL, 'verify-full');
    const { host, port, database, user, password } = parse(this.url);
    this.schema = schema;
    this.secrets = [url, ...(password ? [password, encodeURIComponent(password)] : [])];
    this.name = `schema ${schema} of database ${database} at ${host}:${port}`;
    this.#user = user;
  }

  /** A failure to open the database, as one sentence with advice. */
  explain(error: unknown): unknown {
    if (error instanceof A2AConfigError) return error;
    const cause = propertyOf(error, 'cause') ?? error;
    const first = propertyOf(propertyOf(cause, 'errors'), '0') ?? cause;
    const problem = messageOf(first);
    const advice = this.#adviceOn(String(propertyOf(first, 'code')), problem);
    return new A2AConfigError(`cannot use ${this.name}: ${problem}${advice ? `; ${advice}` : ''}`);
  }

  #adviceOn(code: string, problem: string): string | undefined {
    if (code.startsWith('28') || problem.startsWith('SASL')) {
      return 'check the user and the password in the URL, and pg_hba.conf';
    }
    if (code === '3D000') return 'create it, or correct the URL';
    if (code === '42501') {
      return `${this.#user} needs CREATE on the database, or must own the schema ${this.schema}`;
    }
    if (code === '53300') return 'allow max_connections nine for each agent of each replica';
    if (code === '25006') return 'give the URL of the primary, not of a standby';
    if (/certificate/i.test(problem)) {
      return "add sslrootcert=FILE to the URL with the authority's certificate, and check the host";
    }
    if (/support SSL/.test(problem)) return 'turn TLS on in PostgreSQL, or use sslmode=disable';
    if (/^E[A-Z_]+$/.test(code) || /timeout|terminated/.test(problem)) {
      return 'check the host and the port, and that PostgreSQL is running';
    }
    return undefined;
  }
}

function unreadable(): A2AConfigError {
  return new A2AConfigError(
    `the database URL cannot be read; it must be like ${EXAMPLE}, ` +
      'with any of @ / ? # % in the password written as %40 %2F %3F %23 %25',
  );
}

/** A client reads its URL, and the certificates that it names, without connecting. */
function parse(connectionString: string): pg.Client {
  try {
    return new pg.Client({ connectionString });
  } catch (error) {
    if (propertyOf(error, 'syscall') === undefined) throw unreadable();
    throw new A2AConfigError(
      `the database URL names a file that cannot be read: ${messageOf(error)}`,
    );
  }
}
