import { segment, usageName } from '../names.js';
import { type DailyUsage, plus, type UsageQuery } from '../usage.js';
import { type KeyReader, type KeyWriter, mustRead, read, under, write } from './keyspace.js';
import { keys, prefixes } from './layout.js';

export function addUsage(writer: KeyWriter, spent: DailyUsage[] = []): void {
  for (const usage of spent) {
    const key = keys.usage(usageName(usage));
    write(writer, key, plus(usage, read(writer, key)));
  }
}

export function findUsage(
  reader: KeyReader,
  { principal, since = '', until = '~' }: UsageQuery,
): DailyUsage[] {
  const own = principal === undefined ? undefined : `${prefixes.usage}${segment(principal)}/`;
  const range = own ? { from: own + since, to: under(own + until).to } : under(prefixes.usage);
  return Array.from(reader.keys(range)).flatMap((key) => {
    const day = key.split('/')[2] ?? '';
    return day >= since && day <= until ? mustRead<DailyUsage>(reader, key) : [];
  });
}
