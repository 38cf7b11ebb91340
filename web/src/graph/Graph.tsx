import type { ComponentChildren } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { Scroller } from "../parts/Scroller";
import { useWidth } from "../parts/useWidth";
import { type Box, type Edge, layOut } from "./layout";
import "./graph.css";

export type GraphNode = Box & { content: ComponentChildren };

type Props = {
  label: string;
  nodes: readonly GraphNode[];
  edges: readonly (Edge & { faint?: boolean })[];
  inOrder?: boolean;
};

/** Below this, text is too small to read, and the graph scrolls instead. */
const SMALLEST = 0.8;

export function Graph({ label, nodes, edges, inOrder }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const room = useWidth(box);
  // Only a change of shape moves anything.
  const shape = JSON.stringify([
    nodes.map(({ id, width, height }) => [id, width, height]),
    edges.map(({ from, to }) => [from, to]),
  ]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: `shape` holds all that the layout reads
  const islands = useMemo(() => layOut(nodes, edges, inOrder), [shape, inOrder]);
  const contents = new Map(nodes.map((node) => [node.id, node.content]));
  const faint = new Set(edges.filter((edge) => edge.faint).map(({ from, to }) => `${from} ${to}`));
  const zoom = Math.max(
    SMALLEST,
    Math.min(1, (room - 1) / Math.max(...islands.map((island) => island.width))),
  );
  return (
    <Scroller label={label} class="graph">
      <div ref={box} class="islands">
        {islands.map((island) => (
          <div
            key={island.boxes[0]?.id}
            class="island"
            style={{ width: island.width, height: island.height, zoom: String(zoom) }}
          >
            <svg width={island.width} height={island.height} aria-hidden="true">
              {island.edges.map(({ from, to, path }) => (
                <path key={`${from} ${to}`} d={path} class={faint.has(`${from} ${to}`) ? "faint" : ""} />
              ))}
            </svg>
            {island.boxes.map(({ id, left, top, width, height }) => (
              <div key={id} style={{ left, top, width, height }}>
                {contents.get(id)}
              </div>
            ))}
          </div>
        ))}
      </div>
    </Scroller>
  );
}
