import { A2AConfigError } from '../../machines/protocol/errors.js';

/** The export that `entry` names or, without one, the default export or the only agent. */
export function pickEntry<T extends object>(
  file: string,
  exported: Map<string, T>,
  entry: string | undefined,
  option = '--entry',
): [string, T] {
  // An a2a profile is refused, with the reason, only if it is asked for or there is nothing else.
  const local = [...exported].flatMap(([name, value]) => ('a2a' in value ? [] : [name]));
  const names = local.length > 0 ? local : [...exported.keys()];
  const chosen = entry ?? (names.length === 1 ? names[0] : 'default');
  const value = chosen === undefined ? undefined : exported.get(chosen);
  if (chosen !== undefined && value) return [chosen, value];
  if (names.length === 0) {
    throw new A2AConfigError(
      `${file} exports no agent${entry ? ` named ${entry}` : ''}; ` +
        'an agent is an exported object with a description and a run function, or a profile',
    );
  }
  const problem = entry ? `has no agent named ${entry}` : 'exports several agents';
  throw new A2AConfigError(`${file} ${problem}; give ${option} one of: ${names.join(', ')}`);
}
