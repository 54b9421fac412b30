/** All of the page is built here. A string only ever becomes a text node or an attribute's value. */

export type Child = Node | string | false | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined>;

function nodesOf(child: Child): Node[] {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (!child) return [];
  return [typeof child === 'string' ? new Text(child) : child];
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

function kindOf(node: Node): string {
  return node instanceof Element ? `${node.nodeName} ${node.getAttribute('data-key')}` : 'text';
}

function update(old: Node, next: Node): void {
  if (old.isEqualNode(next)) return;
  if (!(old instanceof Element && next instanceof Element)) {
    old.nodeValue = next.nodeValue;
    return;
  }
  // `open` is the reader's to change.
  const gone = old
    .getAttributeNames()
    .filter((name) => name !== 'open' && !next.hasAttribute(name));
  for (const name of gone) old.removeAttribute(name);
  for (const { name, value } of next.attributes) old.setAttribute(name, value);
  show(old, [...next.childNodes]);
}

/**
 * Makes `parent` hold these children. It keeps the nodes that are there where it can, by tag and
 * `data-key`, so that a live update takes away neither focus, a selection nor a click in progress.
 */
export function show(parent: Element, ...children: Child[]): void {
  const spare = new Map<string, ChildNode[]>();
  for (const node of [...parent.childNodes].toReversed()) {
    const kind = kindOf(node);
    if (!spare.get(kind)?.push(node)) spare.set(kind, [node]);
  }
  const nodes = nodesOf(children).map((next) => {
    const old = spare.get(kindOf(next))?.pop();
    if (old) update(old, next);
    return old ?? next;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  const focused = document.activeElement;
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}
