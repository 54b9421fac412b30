/** A database answers many questions as quickly as one, and memory must hold them all. */
const MOST = { items: 250, bytes: 4 * 1024 * 1024 };

export async function* inBatches<T>(
  items: AsyncIterable<T>,
  bytesOf: (item: T) => number = () => 0,
): AsyncIterable<T[]> {
  let [batch, bytes]: [T[], number] = [[], 0];
  for await (const item of items) {
    bytes += bytesOf(item);
    if (batch.push(item) < MOST.items && bytes < MOST.bytes) continue;
    yield batch;
    [batch, bytes] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}
