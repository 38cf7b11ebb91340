import dagre from "@dagrejs/dagre";

export type Box = { id: string; width: number; height: number };
export type Edge = { from: string; to: string };
type Island = {
  width: number;
  height: number;
  boxes: (Box & { left: number; top: number })[];
  edges: (Edge & { path: string })[];
};

type Point = { x: number; y: number };

/**
 * Lays out each connected part by itself, from left to right, so that parts can stand side by side.
 * With `inOrder`, the graph is a tree, and the edges into each box keep their order from top to bottom.
 */
export function layOut(boxes: readonly Box[], edges: readonly Edge[], inOrder = false): Island[] {
  const whole = new dagre.graphlib.Graph();
  for (const box of boxes) whole.setNode(box.id);
  const drawn = edges.filter(({ from, to }) => whole.hasNode(from) && whole.hasNode(to));
  for (const { from, to } of drawn) whole.setEdge(from, to);
  const parts = dagre.graphlib.alg.components(whole).map((ids) => new Set(ids));
  return parts
    .sort((one, other) => other.size - one.size)
    .map((ids) =>
      island(
        boxes.filter(({ id }) => ids.has(id)),
        drawn.filter(({ from }) => ids.has(from)),
        inOrder,
      ),
    );
}

function island(boxes: Box[], edges: Edge[], inOrder: boolean): Island {
  const graph = new dagre.graphlib.Graph();
  // Without its heuristic, dagre keeps the order of a walk along the edges, so they must lead away from the root.
  const ends = ({ from, to }: Edge): [string, string] => (inOrder ? [to, from] : [from, to]);
  graph.setGraph({ rankdir: inOrder ? "RL" : "LR", nodesep: 14, ranksep: 52, edgesep: 8 });
  for (const { id, width, height } of boxes) graph.setNode(id, { width, height });
  for (const edge of edges) graph.setEdge(...ends(edge), {});
  dagre.layout(graph, { disableOptimalOrderHeuristic: inOrder });
  const side = (id: string, sign: number): Point => {
    const { x, y, width } = graph.node(id);
    return { x: x + (sign * width) / 2, y };
  };
  return {
    width: graph.graph().width ?? 0,
    height: graph.graph().height ?? 0,
    boxes: boxes.map((box) => ({
      ...box,
      left: side(box.id, -1).x,
      top: graph.node(box.id).y - box.height / 2,
    })),
    edges: edges.map((edge) => {
      // An edge that skips a column keeps the detour that takes it past the boxes there.
      const points: Point[] = graph.edge(...ends(edge)).points;
      if (inOrder) points.reverse();
      const detour = points.length > 3 ? points.slice(1, -1) : [];
      return { ...edge, path: curve([side(edge.from, 1), ...detour, side(edge.to, -1)]) };
    }),
  };
}

function curve(points: Point[]): string {
  const steps = points.map(({ x, y }, index) => {
    const last = points[index - 1];
    const middle = last && (last.x + x) / 2;
    return last ? `C${middle} ${last.y} ${middle} ${y} ${x} ${y}` : `M${x} ${y}`;
  });
  return steps.join("");
}
