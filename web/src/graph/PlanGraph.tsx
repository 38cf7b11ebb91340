import type { Branch, Explanation } from "../api/types";
import type { Statuses } from "../api/useStatuses";
import { counted } from "../words/numbers";
import { Graph, type GraphNode } from "./Graph";
import type { Edge } from "./layout";
import { type Layer, stacked } from "./stacked";

type Props = {
  label: string;
  tree: Branch;
  /** For their stand-ins. */
  members?: Explanation["members"];
  statuses?: Statuses;
  /** For a plan before or after a change. */
  left?: readonly string[];
  joined?: readonly string[];
};

const MOST_NODES = 80;
const MOST_LAYERS = 4;

/** Events flow from the members on the left to the request's own operator on the right. Operands go from top to bottom. */
export function PlanGraph({ label, tree, members = [], statuses, left = [], joined = [] }: Props) {
  const standIns = new Map(members.map((member) => [member.id, member.stand_ins]));
  const layer = (id: string, used: boolean): Layer => {
    const status = statuses && (statuses.get(id) ?? "up");
    if (left.includes(id)) return { id, used: false, left: true, note: "left" };
    if (joined.includes(id)) return { id, used, note: "joined" };
    return members.length > 0
      ? { id, status, used, note: used ? "in use" : "stand-in" }
      : { id, used: false, note: "stayed" };
  };
  const nodes: GraphNode[] = [];
  const edges: Edge[] = [];
  const queue = [{ id: "0", branch: tree }];
  // Breadth first, so that it is the leaves of a huge plan that are left out. The loop sees what it adds.
  for (const { id, branch } of queue) {
    const spare = new Set(branch.services.flatMap((service) => standIns.get(service) ?? []));
    const others = [...spare].filter((service) => !branch.services.includes(service));
    const layers = [...branch.services.map((id) => layer(id, true)), ...others.map((id) => layer(id, false))];
    const shown = branch.operands.slice(0, MOST_NODES - queue.length);
    const hidden = Math.max(0, layers.length - MOST_LAYERS) + branch.operands.length - shown.length;
    const more = hidden > 0 ? `and ${counted(hidden, "other")}` : undefined;
    const text = branch.operands.length > 0 ? operator(branch.pattern) : branch.pattern;
    nodes.push(
      stacked({
        id,
        text,
        title: branch.pattern,
        layers: layers.slice(0, MOST_LAYERS),
        more,
        look: id === "0" ? "used" : "",
      }),
    );
    shown.forEach((operand, index) => {
      queue.push({ id: `${id}.${index}`, branch: operand });
      edges.push({ from: `${id}.${index}`, to: id });
    });
  }
  return <Graph inOrder label={label} nodes={nodes} edges={edges} />;
}

/** `seq(a, no b, c) within 5m` without the operands that have nodes of their own. */
function operator(pattern: string): string {
  let depth = 0;
  for (const token of pattern.matchAll(/"(?:\\.|[^"\\])*"|<[^\s<>]*>|[()]/g)) {
    if (token[0] === "(") depth += 1;
    if (token[0] === ")" && --depth === 0) {
      const head = /^(?:all|any|seq|(?:atleast|repeat)\(\d+)/.exec(pattern)?.[0];
      if (!head || /[(,] ?no /.test(pattern)) break;
      return `${head}${head.includes("(") ? ", …" : "(…"}${pattern.slice(token.index)}`;
    }
  }
  return pattern;
}
