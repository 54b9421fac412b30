/** A task as a client understands it. This fold shares no code with the product's. */
export interface View {
  status?: any;
  /** The text of each artifact, by its id. */
  texts: Record<string, string>;
  metadata: Record<string, unknown>;
}

export const EMPTY_VIEW: View = { texts: {}, metadata: {} };

/** The value as it would cross the wire, where `undefined` is absence. */
export const onTheWire = (value: unknown) => JSON.parse(JSON.stringify(value));

const textIn = ({ parts }): string => parts.map(({ text }) => text).join('');

export function withStatus(view: View, { status, metadata }: any): View {
  return { ...view, status, metadata: { ...view.metadata, ...metadata } };
}

export function withText(view: View, { artifactId, text, append }: any): View {
  const before = append ? view.texts[artifactId] : '';
  return { ...view, texts: { ...view.texts, [artifactId]: before + text } };
}

export function viewOf({ status, artifacts = [], metadata = {} }: any): View {
  const texts = artifacts.map((artifact) => [artifact.artifactId, textIn(artifact)]);
  return { status, texts: Object.fromEntries(texts), metadata };
}

export function withResponse(view: View, { task, statusUpdate, artifactUpdate }: any): View {
  if (task) return viewOf(task);
  if (statusUpdate) return withStatus(view, statusUpdate);
  const { artifact, append } = artifactUpdate;
  return withText(view, { artifactId: artifact.artifactId, text: textIn(artifact), append });
}
