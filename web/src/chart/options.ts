import uPlot from "uplot";
import { colour } from "../shell/theme";

export type Line = {
  label: string;
  /** The name of a colour in tokens.css. */
  colour: "accent" | "neutral" | "ink" | `series-${1 | 2 | 3}`;
  dashed?: boolean;
  filled?: boolean;
  /** A value holds until the next. */
  stepped?: boolean;
  /** Its points are drawn while they are few, as a long span would hide a short line. */
  dotted?: boolean;
};

export type Design = {
  lines: readonly Line[];
  format: (value: number) => string;
  /** No axes: a trend beside a number. */
  bare?: boolean;
  headroom?: number;
  /** In seconds. By default, that of the data. */
  span?: [number, number];
  range?: (least: number, most: number) => [number, number];
  /** Draws over the lines, in CSS pixels from the corner of the plotting area. */
  annotate?: (plot: uPlot) => void;
  /** Takes the span that the reader has dragged over, in seconds. */
  onZoom?: (from: number, to: number) => void;
};

const LEAST_SECONDS = 5;
const MOST_DOTS = 60;
/** In pixels. Less is a click. */
const LEAST_DRAG = 6;

export const FONT = "11px Inter, system-ui, sans-serif";

/** From this many seconds between ticks, this form. */
const TICKS = [
  [86_400, "{D} {MMM}"],
  [14_400, "{WWW} {HH}:{mm}"],
  [60, "{HH}:{mm}"],
  [1, "{HH}:{mm}:{ss}"],
  [0.001, "{mm}:{ss}.{fff}"],
].map((form) => [...form, null, null, null, null, null, null, 1]);

export function fromZero(least: number, most: number): [number, number] {
  return [Math.min(0, least * 1.1), most > 0 ? most * 1.15 : 1];
}

export function aroundData(least: number, most: number): [number, number] {
  const margin = (most - least || Math.abs(most)) * 0.1 || 1;
  return [least - margin, most + margin];
}

/** A span of a moment would get ticks in milliseconds. */
function widened(first = Date.now() / 1000, last = first): [number, number] {
  return last - first >= LEAST_SECONDS ? [first, last] : [first - 30, last + 30];
}

/** Of the plotting area, in CSS pixels. */
export function plotSize(plot: uPlot): [number, number] {
  return [plot.bbox.width / uPlot.pxRatio, plot.bbox.height / uPlot.pxRatio];
}

/** `design` is read at each drawing, so that a chart need not be rebuilt as its data change. */
export function options(design: () => Design): Omit<uPlot.Options, "width" | "height"> {
  const { lines, bare, headroom = 8, onZoom } = design();
  const axis = { show: !bare, font: FONT, stroke: colour("muted"), ticks: { show: false } };
  return {
    padding: bare ? [2, 0, 1, 0] : [headroom, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: onZoom !== undefined, y: false, setScale: false }, points: { size: 7 } },
    scales: {
      x: {
        // The bounds that uPlot proposes for a single point are years apart.
        range: ({ data: [times] }) => widened(...(design().span ?? [times?.[0], times?.[times.length - 1]])),
      },
      y: { range: (_, least, most) => (design().range ?? fromZero)(least ?? 0, most ?? 0) },
    },
    axes: [
      { ...axis, grid: { show: false }, size: 26, space: 70, values: TICKS },
      {
        ...axis,
        grid: { stroke: colour("line"), width: 1 },
        space: 30,
        size: (_, labels) => 16 + 6.5 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
        values: (_, ticks) => ticks.map((tick) => design().format(tick)),
      },
    ],
    series: [{}, ...lines.map(series)],
    hooks: {
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width >= LEAST_DRAG)
            design().onZoom?.(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
        },
      ],
      draw: [
        (plot) => {
          plot.ctx.save();
          plot.ctx.translate(plot.bbox.left, plot.bbox.top);
          plot.ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
          design().annotate?.(plot);
          plot.ctx.restore();
        },
      ],
    },
  };
}

function series(line: Line): uPlot.Series {
  const stroke = colour(line.colour === "neutral" ? "muted" : line.colour);
  return {
    stroke,
    width: line.stepped ? 2 : 1.5,
    dash: line.dashed ? [5, 4] : undefined,
    fill: line.filled ? colour("accent-soft") : undefined,
    points: { show: (plot) => plot.data[0].length <= (line.dotted ? MOST_DOTS : 1), fill: stroke },
    paths: line.stepped ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
  };
}
