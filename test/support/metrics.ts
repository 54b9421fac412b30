export async function scrape({ url, headers }: { url: string; headers: Record<string, string> }) {
  return (await fetch(`${url}/metrics`, { headers })).text();
}

export function samplesIn(text: string) {
  const lines = text.split('\n').filter((line) => line.startsWith('troupe_'));
  return Object.fromEntries(lines.map((line) => [line.split(' ')[0], Number(line.split(' ')[1])]));
}
