import { readFile } from 'node:fs/promises';
import { A2AConfigError, messageOf } from '../../machines/protocol/errors.js';

interface KeyFile {
  flag: string;
  path: string;
  /** Finishes the sentence "… must hold". */
  holds: string;
}

/** Reads a key or a certificate. No error quotes the file, which a parser's own message might. */
export async function readKeyFile<T>(
  { flag, path, holds }: KeyFile,
  parse: (text: string) => T,
): Promise<T> {
  if (/PRIVATE KEY-----|^\s*\{/.test(path)) {
    throw new A2AConfigError(`--${flag} takes the path of a file, not what the file holds`);
  }
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new A2AConfigError(`--${flag} ${path} cannot be read: ${messageOf(error)}`);
  });
  try {
    return parse(new TextDecoder().decode(bytes));
  } catch {
    throw new A2AConfigError(`--${flag} ${path} must hold ${holds}, in UTF-8`);
  }
}
