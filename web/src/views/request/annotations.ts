// What is drawn over the line of quality: the bound, the moments at which it broke, and each new plan.

import type uPlot from "uplot";
import type { Bound, History } from "../../api/types";
import { seconds } from "../../chart/Chart";
import { FONT, plotSize } from "../../chart/options";
import { lookOf } from "../../parts/looks";
import { colour } from "../../shell/theme";
import { swapped } from "../../words/changes";
import { short } from "../../words/names";

type Story = Pick<History, "points" | "changes"> & { metric: string; bound: Bound | undefined };

export function annotate(plot: uPlot, story: Story): void {
  if (story.bound) drawBound(plot, story.bound);
  drawChanges(plot, story);
  drawBreaks(plot, story);
}

const across = (plot: uPlot, time: string) => plot.valToPos(seconds(time), "x");

function drawBound(plot: uPlot, { limit, at_least }: Bound): void {
  const pen = plot.ctx;
  const [width, height] = plotSize(plot);
  const y = plot.valToPos(limit, "y");
  Object.assign(pen, {
    fillStyle: colour("bad"),
    strokeStyle: colour("bad"),
    lineWidth: 1.25,
    globalAlpha: 0.06,
  });
  pen.fillRect(0, y, width, at_least ? height - y : -y);
  pen.globalAlpha = 1;
  pen.setLineDash([5, 4]);
  pen.stroke(new Path2D(`M0 ${y}H${width}`));
}

/** From the right, so that where flags crowd it is the newest that keep their names. */
function drawChanges(plot: uPlot, { changes }: Story): void {
  const pen = plot.ctx;
  const [width, height] = plotSize(plot);
  Object.assign(pen, {
    font: `600 ${FONT}`,
    textAlign: "left",
    textBaseline: "middle",
    lineWidth: 1,
    strokeStyle: colour("line-strong"),
  });
  pen.setLineDash([]);
  let free = width + 24;
  for (const { change } of changes.toReversed()) {
    const x = Math.round(Math.min(width, across(plot, change.decided))) + 0.5;
    pen.globalCompositeOperation = "destination-over";
    pen.stroke(new Path2D(`M${x} -8V${height}`));
    pen.globalCompositeOperation = "source-over";
    const [joined, ...others] = swapped(change).joined;
    const named =
      `${change.plan}  ${short(joined ?? "")}${others.length > 0 ? ` +${others.length}` : ""}`.trim();
    const text = [named, String(change.plan)].find((text) => x + pen.measureText(text).width + 12 <= free);
    if (!text) continue;
    pen.fillStyle = colour("accent-soft");
    pen.beginPath();
    pen.roundRect(x - 0.5, -26, pen.measureText(text).width + 10, 18, [4, 4, 4, 0]);
    pen.fill();
    pen.fillStyle = colour("accent");
    pen.fillText(text, x + 4.5, -16.5);
    free = x;
  }
}

function drawBreaks(plot: uPlot, { points, metric }: Story): void {
  const pen = plot.ctx;
  const [, height] = plotSize(plot);
  points.forEach(({ time, state, qos }, index) => {
    if (state === "ok") return;
    const { shape, tone } = lookOf(state);
    const x = Math.max(0, across(plot, time));
    Object.assign(pen, { fillStyle: colour(tone), globalAlpha: 0.12 });
    pen.fillRect(x, 0, Math.max(0, across(plot, points[index + 1]?.time ?? time) - x), height);
    pen.globalAlpha = 1;
    if (points[index - 1]?.state === state) return;
    const value = qos[metric];
    pen.save();
    pen.translate(x - 7, (value === undefined ? height : plot.valToPos(value, "y")) - 7);
    pen.fillStyle = colour("surface");
    pen.fill(new Path2D(shape.slice(0, shape.indexOf("Z"))));
    pen.fillStyle = colour(tone);
    pen.fill(new Path2D(shape), "evenodd");
    pen.restore();
  });
}
