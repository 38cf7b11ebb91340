import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { useWidth } from "../parts/useWidth";
import { useTheme } from "../shell/theme";
import { clockText } from "../words/times";
import { type Design, options } from "./options";
import "./chart.css";

type Props = Design & {
  /** What it shows, for those who cannot see it. */
  label: string;
  height: number;
  /** In seconds, rising. */
  times: number[];
  /** Null breaks a line. Undefined, at a time that only other lines have, does not. */
  values: (number | null | undefined)[][];
};

export function Chart(props: Props) {
  const { label, height, times, values, lines, format } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  const design = useRef(props);
  design.current = props;
  const width = useWidth(box);
  const theme = useTheme();
  const [cursor, setCursor] = useState<{ index: number; left: number }>();

  // biome-ignore lint/correctness/useExhaustiveDependencies: the theme's colours are fixed when a plot is built
  useLayoutEffect(() => {
    if (!box.current || width === 0) return;
    const made = options(() => design.current);
    // Each rendering sets the data, and uPlot then reports the cursor again. The same one must render nothing.
    const follow = ({ cursor: { idx: index, left: inside = 0 }, bbox }: uPlot) => {
      const left = inside + bbox.left / uPlot.pxRatio;
      if (index == null) setCursor(undefined);
      else setCursor((old) => (old?.index === index && old.left === left ? old : { index, left }));
    };
    const hooks = { ...made.hooks, setCursor: [follow] };
    const built = new uPlot({ ...made, hooks, width, height }, [[]], box.current);
    plot.current = built;
    return () => built.destroy();
  }, [width, height, theme]);
  useLayoutEffect(() => plot.current?.setData([times, ...values]));

  const time = cursor && times[cursor.index];
  return (
    <div class="chart" style={{ height }} role="img" aria-label={label}>
      <div ref={box} />
      {cursor && time !== undefined && (
        <div
          class="readout"
          style={cursor.left < width / 2 ? { left: cursor.left + 12 } : { right: width - cursor.left + 12 }}
        >
          <div class="muted">{clockText(time * 1000)}</div>
          {lines.map((line, at) => {
            const value = values[at]?.findLast(
              (value, index) => index <= cursor.index && value !== undefined,
            );
            return (
              <div key={line.label}>
                {line.label} <strong>{value == null ? "none" : format(value)}</strong>
              </div>
            );
          })}
        </div>
      )}
    </div>
  );
}

export function seconds(time: string): number {
  return Date.parse(time) / 1000;
}
