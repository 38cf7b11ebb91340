// What is drawn over a signal's lines: its thresholds, and the matches.

import type uPlot from "uplot";
import type { Match } from "../../../api/types";
import { seconds } from "../../../chart/Chart";
import { plotSize } from "../../../chart/options";
import { colour } from "../../../shell/theme";

/** Each kind of mark has a row of its own above the plot, so that colour is not the only sign. */
export const KINDS = [
  { label: "Match", colour: "accent", top: -9, is: (match: Match) => !match.withdrawn },
  {
    label: "Corrected",
    colour: "series-2",
    top: -16,
    is: (match: Match) => !match.withdrawn && match.revision !== undefined,
  },
  { label: "Withdrawn", colour: "muted", top: -23, is: (match: Match) => match.withdrawn === true },
] as const;

export const HEADROOM = 26;

export function drawThresholds(plot: uPlot, values: readonly number[]): void {
  const pen = plot.ctx;
  const [width] = plotSize(plot);
  Object.assign(pen, { strokeStyle: colour("ink"), lineWidth: 1.25 });
  pen.setLineDash([5, 4]);
  for (const value of values) pen.stroke(new Path2D(`M0 ${plot.valToPos(value, "y")}H${width}`));
}

export function drawMatches(plot: uPlot, matches: readonly Match[]): void {
  const pen = plot.ctx;
  const [width, height] = plotSize(plot);
  const across = (time: string) => Math.min(width, Math.max(0, plot.valToPos(seconds(time), "x")));
  // One path, so that matches that overlap are no darker than one.
  const bands = new Path2D();
  for (const { start, end } of matches.filter(({ withdrawn }) => !withdrawn))
    bands.rect(across(start) - 1, 0, across(end) - across(start) + 2, height);
  Object.assign(pen, { fillStyle: colour("accent"), globalAlpha: 0.14 });
  pen.fill(bands);
  pen.globalAlpha = 1;
  for (const kind of KINDS) {
    pen.fillStyle = colour(kind.colour);
    for (const { end } of matches.filter(kind.is)) pen.fillRect(across(end) - 1.5, kind.top, 3, 6);
  }
}
