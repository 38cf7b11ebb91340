// The lines of a comparison's chart, with the values that the server compares.

import type { Comparison } from "../../../api/types";
import { seconds } from "../../../chart/Chart";
import type { Line } from "../../../chart/options";
import { short } from "../../../words/names";
import { type Point, pointsOf } from "../points";
import type { Log, Logs } from "./useLogs";

export type Trace = Line & { points: Point[] };

const COLOURS = ["series-1", "series-2", "series-3"] as const;

/** The reference, and as many others as there are colours. Those of the latest decisions are chosen first. */
export function drawnEquivalents({ equivalents, reference, disagrees_with, outvotes, fills }: Comparison) {
  const involved = new Set([
    reference?.service,
    disagrees_with,
    ...(outvotes.at(-1)?.by ?? []),
    fills.at(-1)?.service,
  ]);
  const ranked = equivalents.toSorted(
    (one, other) => Number(involved.has(other.service)) - Number(involved.has(one.service)),
  );
  const first = ranked.find((one) => one.reference);
  const chosen = new Set(ranked.filter((one) => one !== first).slice(0, COLOURS.length));
  const others = equivalents.filter((one) => chosen.has(one));
  return [
    ...(first ? [{ ...first, colour: "ink" as const }] : []),
    ...others.map((one, at) => ({ ...one, colour: COLOURS[at] ?? COLOURS[0] })),
  ];
}

/** The sensor's own line first. It has none if it has sent no numbers. */
export function tracesOf(id: string, comparison: Comparison, logs: Logs): Trace[] {
  const { raw, calibrated } = valuesOf(logs.get(id), comparison.field);
  const start = raw[0]?.time;
  if (start === undefined) return [];
  const own: Trace[] = [{ label: short(id), colour: "accent", points: calibrated }];
  if (calibrated.some((point, at) => point.value !== raw[at]?.value))
    own.push({ label: `${short(id)}, raw`, colour: "accent", dashed: true, points: raw });
  const drawn = drawnEquivalents(comparison);
  const others = drawn.map(({ service, field, reference, factor, offset, colour }) => {
    const isRepeated = service === id || drawn.filter((one) => one.service === service).length > 1;
    const label = `${short(service)}${isRepeated ? ` ${field}` : ""}${reference ? ", the reference" : ""}`;
    const points = since(start, valuesOf(logs.get(service), field).calibrated);
    return { label, colour, points: points.map((point) => scaled(point, factor, offset)) };
  });
  return [...own, ...others.filter(({ points }) => points.length > 0)];
}

/** A reading keeps the fit of its own time. Those from before an edit of the unit cannot be compared. */
export function valuesOf(log: Log | undefined, field: string): { raw: Point[]; calibrated: Point[] } {
  const readings = log?.readings.filter(({ units }) => !Object.hasOwn(units ?? {}, field));
  const raw = pointsOf(readings ?? [], field);
  const fits = (log?.comparisons.find((one) => one.field === field)?.calibration?.fits ?? []).map((fit) => ({
    ...fit,
    from: seconds(fit.from),
  }));
  const calibrated = raw.map((point) => {
    const fit = fits.findLast(({ from }) => from <= point.time);
    return fit ? scaled(point, fit.gain, fit.offset) : point;
  });
  return { raw, calibrated };
}

function scaled({ time, value }: Point, factor: number, offset: number): Point {
  return { time, value: value * factor + offset };
}

/** With the point before, so that a slow line enters from the edge. */
function since(start: number, points: Point[]): Point[] {
  const first = points.findIndex(({ time }) => time >= start);
  return first < 0 ? [] : points.slice(Math.max(0, first - 1));
}
