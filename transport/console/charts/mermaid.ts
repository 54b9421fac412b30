import { ANY_STATE, type Box, type Diagram, labelsOf } from './diagram.js';

const nameOf = (id: string): string => id.split('.').slice(1).join('_') || 'any';

function statesOf({ initial, children }: Box): string[] {
  const states = children.flatMap((box) => {
    const name = nameOf(box.id);
    const inner = statesOf(box);
    return [
      ...(name === box.name ? [] : [`state "${box.name}" as ${name}`]),
      ...(inner.length > 0 ? [`state ${name} {`, ...inner, '}'] : []),
      ...(box.final ? [`${name} --> [*]`] : []),
    ];
  });
  return initial ? [`[*] --> ${nameOf(initial)}`, ...states].map((line) => `  ${line}`) : [];
}

export function toMermaid({ root, arrows }: Diagram): string {
  const lines = [
    'stateDiagram-v2',
    ...(arrows.some(({ from }) => from === root.id) ? [`  state "${ANY_STATE}" as any`] : []),
    ...statesOf(root),
    ...arrows.map(
      (arrow) => `  ${nameOf(arrow.from)} --> ${nameOf(arrow.to)}: ${labelsOf(arrow).join(', ')}`,
    ),
  ];
  return `${lines.join('\n')}\n`;
}
