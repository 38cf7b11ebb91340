import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

/** A pointer that has rested for so long is taken to be parked, and must not keep a list out of order. */
const PARKED_MS = 60_000;
const MOST_HELD = 300;

/** A row that is `gone` is no longer among those given, and is shown as it last was. */
export type Placed<Row> = { key: string | number; row: Row; gone: boolean };

type Props<Row> = {
  rows: readonly Row[];
  keyOf: (row: Row) => string | number;
  /** What the rows answer, such as a filter and a page. When it changes, no row is kept. */
  scope?: unknown;
  children: (rows: readonly Placed<Row>[]) => ComponentChildren;
};

/** While the pointer is over a live list, its rows keep their places, and new ones are added at the end. */
export function Steady<Row>({ rows, keyOf, scope, children }: Props<Row>) {
  const hold = useRef<ReturnType<typeof setTimeout>>();
  const shown = useRef<{ scope: unknown; rows: Placed<Row>[] }>({ scope, rows: [] });
  const [, redraw] = useState({});
  useEffect(() => () => clearTimeout(hold.current), []);
  const release = () => {
    clearTimeout(hold.current);
    hold.current = undefined;
    redraw({});
  };
  const renew = () => {
    clearTimeout(hold.current);
    hold.current = setTimeout(release, PARKED_MS);
  };
  const fresh = rows.map((row) => ({ key: keyOf(row), row, gone: false }));
  const isHeld = hold.current !== undefined && shown.current.scope === scope;
  shown.current = { scope, rows: isHeld ? inPlace(shown.current.rows, fresh) : fresh };
  return (
    <div
      class="steady"
      onPointerMove={renew}
      onPointerDown={renew}
      // A finger leaves after every tap, though the next row may be its aim.
      onPointerLeave={({ pointerType }) => pointerType !== "touch" && release()}
    >
      {children(shown.current.rows)}
    </div>
  );
}

function inPlace<Row>(before: readonly Placed<Row>[], fresh: readonly Placed<Row>[]): Placed<Row>[] {
  const places = new Map(before.map((placed) => [placed.key, { ...placed, gone: true }]));
  for (const placed of fresh)
    if (places.has(placed.key) || places.size < MOST_HELD) places.set(placed.key, placed);
  return [...places.values()];
}
