import {
  isActive,
  type Message,
  type Part,
  stateName,
  type TaskState,
  textOf,
} from '../../machines/protocol/a2a.js';
import { Reply } from '../../machines/client-reply.js';
import type { CallEvent } from '../../transport/client/remote.js';
import type { Screen } from './screen.js';
import { field, idsText, partsText, partText, shownParts } from './text-form.js';

type Piece = CallEvent & { type: 'artifact' };

/** Messages in a row are pieces of one reply, and share a block as an artifact's do. */
const REPLY = Symbol('reply');

/** Prints events as they come: in the text format, or `bare`, as what the agent says and no more. */
export class LiveText {
  readonly #screen: Screen;
  readonly #isBare: boolean;
  /** The text that has been printed of each artifact, and of the reply. */
  readonly #printed = new Map<string | typeof REPLY, string>();
  #reply?: Reply;
  #openBlock?: string | typeof REPLY;
  #hasPrinted = false;
  #isMidLine = false;
  #state?: TaskState;

  constructor(screen: Screen, { bare = false } = {}) {
    this.#screen = screen;
    this.#isBare = bare;
  }

  show(event: CallEvent): void {
    if (event.type === 'artifact') return this.#showPiece(event);
    if (event.type === 'message') return this.#showReply(event);
    const { state } = event;
    const isUnderWay = isActive(state);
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
    this.#print(text);
  }

  /** For an answer that came as if it were progress, which `bare` leaves out. */
  showUnlessShown(answer?: Message): void {
    const text = textOf(answer?.parts ?? []);
    if (text && !this.#hasPrinted) this.#print(`${text}\n`);
  }

  /** Ends the block that text is being streamed into. */
  close(): void {
    if (this.#openBlock === undefined) return;
    this.#screen.print((this.#isMidLine ? '\n' : '') + (this.#isBare ? '' : '\n'));
    this.#openBlock = undefined;
  }

  #print(text: string): void {
    this.#hasPrinted ||= text !== '';
    this.#screen.print(text);
  }

  #write(block: string | typeof REPLY, heading: string, text: string): void {
    if (text === '') return;
    if (this.#openBlock !== block) {
      this.close();
      if (!this.#isBare) this.#print(heading);
    }
    this.#openBlock = block;
    this.#isMidLine = !text.endsWith('\n');
    this.#print(text);
  }

  #describe(heading: string, parts: Part[]): void {
    const others = parts.filter((one) => one.text === undefined);
    if (others.length === 0) return;
    this.close();
    this.#print((this.#isBare ? '' : heading) + others.map(partText).join(''));
  }

  /** What is printed cannot be taken back, but a replacement mostly repeats it. */
  #rewrite(block: string | typeof REPLY, heading: string, text: string): void {
    const before = this.#printed.get(block) ?? '';
    const carriesOn = text.startsWith(before);
    this.#printed.set(block, text);
    if (text !== '' && !carriesOn) this.close();
    this.#write(block, heading, carriesOn ? text.slice(before.length) : text);
  }

  #showReply({ response, parts }: CallEvent): void {
    if (!('message' in response)) return;
    this.#reply ??= new Reply(response.message);
    this.#reply.add(response.message);
    this.#rewrite(REPLY, 'Message:\n', textOf(this.#reply.message.parts));
    this.#describe('', parts);
  }

  #showPiece({ artifactId, name, append, text, parts }: Piece): void {
    const heading = field('Artifact', name ?? artifactId);
    if (append) {
      this.#printed.set(artifactId, (this.#printed.get(artifactId) ?? '') + text);
      this.#write(artifactId, `${heading}Text:\n`, text);
    } else {
      this.#rewrite(artifactId, `${heading}Text:\n`, text);
    }
    this.#describe(heading, shownParts({ artifactId, name, parts }));
  }
}
