import { type Graph, instance } from '@viz-js/viz';
import { ANY_STATE, type Arrow, type Box, type Diagram, labelsOf } from './diagram.js';

type Cluster = NonNullable<Graph['subgraphs']>[number];
type Edge = NonNullable<Graph['edges']>[number];

const FONT = { fontname: 'Helvetica', fontsize: 12 };
const INK = '#57606a';
const LINE_CHARS = 30;

const isCompound = ({ children }: Box): boolean => children.length > 0;
const everyBox = (box: Box): Box[] => [box, ...box.children.flatMap(everyBox)];

function contentsOf({ children }: Box): Pick<Cluster, 'nodes' | 'subgraphs'> {
  return {
    nodes: children
      .filter((box) => !isCompound(box))
      .map(({ id, name, final }) => ({
        name: id,
        attributes: { id, label: name, peripheries: final ? 2 : 1 },
      })),
    subgraphs: children.filter(isCompound).map((box) => ({
      name: `cluster ${box.id}`,
      graphAttributes: { id: box.id, label: box.name, labeljust: 'l', style: 'rounded' },
      ...contentsOf(box),
    })),
  };
}

/** Graphviz joins only nodes, so an arrow of a compound state is cut off at that state's border. */
function edgeOf(root: Box, arrow: Arrow): Edge {
  const { from, to } = arrow;
  const labels = labelsOf(arrow);
  const compounds = new Map(
    everyBox(root)
      .slice(1)
      .filter(isCompound)
      .map((box) => [box.id, box]),
  );
  const leafOf = (id: string): string => {
    const initial = compounds.get(id)?.initial;
    return initial ? leafOf(initial) : id;
  };
  // Laid out as if it led onward, so that states stand in the order in which the chart has them.
  const order = everyBox(root).map(({ id }) => id);
  const leadsBack = order.indexOf(to) < order.indexOf(from);
  const [tail, head] = leadsBack ? [to, from] : [from, to];
  const attributes = {
    id: `${from}--${to}`,
    dir: leadsBack ? 'back' : 'forward',
    label: labels.join(labels.join('').length > LINE_CHARS ? '\n' : ', '),
    ...(compounds.has(tail) && { ltail: `cluster ${tail}` }),
    ...(compounds.has(head) && { lhead: `cluster ${head}` }),
  };
  return { tail: leafOf(tail), head: leafOf(head), attributes };
}

/** Each state has its id in the picture, and each arrow the id `FROM--TO`, for a page to mark. */
export async function toSvg({ root, arrows }: Diagram): Promise<string> {
  const { nodes = [], subgraphs } = contentsOf(root);
  const start = { name: 'start', attributes: { id: 'start', shape: 'point', width: 0.1 } };
  const any = {
    name: root.id,
    attributes: { id: root.id, label: ANY_STATE, style: 'rounded,dashed' },
  };
  const graph: Graph = {
    name: root.id,
    graphAttributes: {
      ...FONT,
      id: `${root.id}-chart`,
      rankdir: 'LR',
      compound: true,
      nodesep: 0.18,
      ranksep: 0.35,
      color: INK,
    },
    nodeAttributes: { ...FONT, shape: 'box', style: 'rounded', height: 0.36, color: INK },
    edgeAttributes: { ...FONT, fontsize: 10, arrowsize: 0.6, color: INK, fontcolor: INK },
    nodes: [start, ...nodes, ...(arrows.some(({ from }) => from === root.id) ? [any] : [])],
    subgraphs,
    edges: [{ from: start.name, to: root.initial ?? root.id, causes: [] }, ...arrows].map((arrow) =>
      edgeOf(root, arrow),
    ),
  };
  return (await instance()).renderString(graph, { format: 'svg' });
}
