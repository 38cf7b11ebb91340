// The stretches of time that a comparison's chart marks.

import type uPlot from "uplot";
import type { Comparison } from "../../../api/types";
import { seconds } from "../../../chart/Chart";
import { plotSize } from "../../../chart/options";
import { colour } from "../../../shell/theme";

/** The spans are in seconds. */
type Stretches = { label: string; tone: "warn" | "accent"; spans: (readonly [number, number])[] };

/** In pixels, so that a single filled reading shows. */
const NARROWEST = 4;

/** The kinds that have a stretch in the time shown, cut to it. */
export function stretchesOf({ outvotes, fills }: Comparison, [start, end]: [number, number]): Stretches[] {
  const cut = (from: string, to: string | null) => {
    const span = [Math.max(start, seconds(from)), Math.min(end, to ? seconds(to) : end)] as const;
    return span[0] <= span[1] ? [span] : [];
  };
  const kinds: Stretches[] = [
    { label: "Outvoted", tone: "warn", spans: outvotes.flatMap(({ from, until }) => cut(from, until)) },
    { label: "Filled in", tone: "accent", spans: fills.flatMap(({ first, last }) => cut(first, last)) },
  ];
  return kinds.filter(({ spans }) => spans.length > 0);
}

export function drawStretches(plot: uPlot, kinds: Stretches[]): void {
  const pen = plot.ctx;
  const [, height] = plotSize(plot);
  for (const { tone, spans } of kinds) {
    pen.fillStyle = colour(tone);
    for (const [from, to] of spans) {
      const [left, right] = [plot.valToPos(from, "x"), plot.valToPos(to, "x")];
      const width = Math.max(NARROWEST, right - left);
      const x = (left + right - width) / 2;
      pen.globalAlpha = 0.14;
      pen.fillRect(x, 0, width, height);
      pen.globalAlpha = 1;
      pen.fillRect(x, 0, width, 3);
    }
  }
}
