import { A2AConfigError, propertyOf } from '../machines/protocol/errors.js';

/** Loads code that needs optional peer packages. Their absence gives the command to install them. */
export async function withPeers<T>(
  feature: string,
  packages: string[],
  load: () => Promise<T>,
): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (propertyOf(error, 'code') !== 'ERR_MODULE_NOT_FOUND') throw error;
    const message = `${feature} needs more packages; run: npm install ${packages.join(' ')}`;
    throw new A2AConfigError(message, { cause: error });
  }
}
