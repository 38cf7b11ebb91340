import uPlot from "uplot";

type Points = readonly { time: number; value: number | null }[];

/** Puts lines with times of their own on one axis. */
export function aligned(lines: readonly Points[]) {
  const tables = lines.map(
    (points): uPlot.AlignedData => [points.map(({ time }) => time), points.map(({ value }) => value)],
  );
  const [times, ...values] = uPlot.join(tables);
  return { times: Array.from(times), values: values.map((line) => Array.from(line)) };
}
