/**
 * markdown-it parses, and its tokens become elements here: the page's policy allows no markup made
 * from a string. No token's address becomes an attribute, so nothing is loaded or linked to.
 */
import markdownIt, { type Token } from 'markdown-it';
import { type ComponentChild, h, type VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { addressOf } from './files.js';
import { Growing } from './text.js';

const parser = markdownIt({ html: false });

const attribute = (token: Token, name: string): string => String(token.attrGet(name) ?? '');

function leafOf(token: Token): ComponentChild {
  const text = <Growing text={token.content} />;
  switch (token.type) {
    case 'inline':
      return treeOf(token.children ?? []);
    case 'softbreak':
    case 'hardbreak':
      return <br />;
    case 'hr':
      return <hr />;
    case 'code_inline':
      return <code>{text}</code>;
    case 'fence':
    case 'code_block':
      // Without its last line break, the code of a fence that is still open only grows.
      return (
        <pre>
          <Growing text={token.content.replace(/\n$/, '')} />
        </pre>
      );
    case 'image':
      return (
        <span class="address">
          [image not loaded: {token.content} {addressOf(attribute(token, 'src'))}]
        </span>
      );
    default:
      return text;
  }
}

function elementOf(opening: Token, children: ComponentChild[]): ComponentChild {
  if (opening.hidden) return children;
  if (opening.type === 'link_open') {
    if (opening.markup === 'autolink') return children;
    return [children, <span class="address"> ({addressOf(attribute(opening, 'href'))})</span>];
  }
  const [start, align] = [attribute(opening, 'start'), attribute(opening, 'style').split(':')[1]];
  // The page's own headings come first.
  const tag = opening.tag.replace(/^h(\d)$/, (_, level) => `h${Math.min(6, Number(level) + 3)}`);
  return h(tag, { start: start || undefined, 'data-align': align }, children);
}

function treeOf(tokens: Token[]): ComponentChild[] {
  const open: { token: Token; siblings: ComponentChild[] }[] = [];
  let children: ComponentChild[] = [];
  for (const token of tokens) {
    const closed = token.nesting === -1 ? open.pop() : undefined;
    if (closed) {
      closed.siblings.push(elementOf(closed.token, children));
      children = closed.siblings;
    } else if (token.nesting === 1) {
      open.push({ token, siblings: children });
      children = [];
    } else {
      children.push(leafOf(token));
    }
  }
  return children;
}

export function Markdown({ text }: { text: string }): VNode {
  return useMemo(
    () => (
      <div class="markdown" dir="auto">
        {treeOf(parser.parse(text, {}))}
      </div>
    ),
    [text],
  );
}
