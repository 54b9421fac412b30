import { isActive, stateName, type TaskState } from '../../machines/protocol/a2a.js';
import type { CallEvent } from '../../transport/client/remote.js';
import type { Screen } from './screen.js';
import { field, idsText, partsText, partText, shownParts } from './text-form.js';

type Piece = CallEvent & { type: 'artifact' };

/** Prints events as they come: in the text format, or `bare`, as what the agent says and no more. */
export class LiveText {
  readonly #screen: Screen;
  readonly #isBare: boolean;
  /** The text that has been printed of each artifact. */
  readonly #printed = new Map<string, string>();
  #openArtifact?: string;
  #isMidLine = false;
  #state?: TaskState;

  constructor(screen: Screen, { bare = false } = {}) {
    this.#screen = screen;
    this.#isBare = bare;
  }

  show(event: CallEvent): void {
    if (event.type === 'artifact') return this.#showPiece(event);
    const state = 'state' in event ? event.state : undefined;
    const isUnderWay = state !== undefined && isActive(state);
    let text = '';
    if (this.#isBare) {
      const others = event.parts.filter((part) => part.text === undefined).map(partText);
      if (!isUnderWay) text = (event.text && `${event.text}\n`) + others.join('');
    } else if (event.type === 'task') {
      text = idsText({ ...event, state: isUnderWay ? state : undefined });
    } else {
      const isNew = isUnderWay && state !== this.#state;
      text = (isNew ? field('State', stateName(state)) : '') + partsText('Message', event.parts);
    }
    this.#state = state;
    if (text !== '') this.close();
    this.#screen.print(text);
  }

  /** Ends the block that text is being streamed into. */
  close(): void {
    if (this.#openArtifact === undefined) return;
    this.#screen.print((this.#isMidLine ? '\n' : '') + (this.#isBare ? '' : '\n'));
    this.#openArtifact = undefined;
  }

  #showPiece({ artifactId, name, append, text, parts }: Piece): void {
    const before = this.#printed.get(artifactId) ?? '';
    // What is printed cannot be taken back, but a replacement mostly repeats it.
    const carriesOn = append || text.startsWith(before);
    const fresh = carriesOn && !append ? text.slice(before.length) : text;
    this.#printed.set(artifactId, append ? before + text : text);
    const heading = this.#isBare ? '' : field('Artifact', name ?? artifactId);
    if (fresh !== '') {
      if (this.#openArtifact !== artifactId || !carriesOn) {
        this.close();
        this.#screen.print(heading && `${heading}Text:\n`);
      }
      this.#openArtifact = artifactId;
      this.#isMidLine = !fresh.endsWith('\n');
      this.#screen.print(fresh);
    }
    const others = shownParts({ artifactId, name, parts }).filter((one) => one.text === undefined);
    if (others.length === 0) return;
    this.close();
    this.#screen.print(heading + others.map(partText).join(''));
  }
}
