// A service's newest readings, as points for a chart.

import { answer, api } from "../../api/client";
import type { Reading } from "../../api/types";
import { seconds } from "../../chart/Chart";

/** The time is in seconds. */
export type Point<Value = number> = { time: number; value: Value };

export async function newestReadings(id: string, signal: AbortSignal, last = 300): Promise<Reading[]> {
  const params = { path: { id }, query: { last } };
  return standing((await answer(api.GET("/api/v1/services/{id}/readings", { params, signal }))).readings);
}

/** A complex service may withdraw a match. Readings show no id, so all the earlier ones of that time go. */
export function standing(readings: Reading[]): Reading[] {
  const withdrawals = new Map(
    readings.flatMap((one, at) => ("withdrawn" in one ? [[one.time, at] as const] : [])),
  );
  return readings.filter(({ time }, at) => at > (withdrawals.get(time) ?? -1));
}

/** A field's numbers, oldest first. */
export function pointsOf(readings: Reading[], field: string): Point[] {
  return readings
    .flatMap(({ time, values: { [field]: value } }) =>
      typeof value === "number" ? [{ time: seconds(time), value }] : [],
    )
    .sort((one, other) => one.time - other.time);
}

/**
 * A silence must look like one, and not like a straight line. One after the last point counts up to `end`, and a
 * pause of up to `least` seconds is none.
 */
export function withGaps(points: Point[], end = -Infinity, least = 0): Point<number | null>[] {
  const pauses = points.map(({ time }, index) => time - (points[index - 1]?.time ?? time));
  const usual = pauses.toSorted((one, other) => one - other)[Math.floor(pauses.length / 2)] ?? 0;
  return points.flatMap((point, index) =>
    usual > 0 && (points[index + 1]?.time ?? end) - point.time > Math.max(least, 3.5 * usual)
      ? [point, { time: point.time + usual, value: null }]
      : [point],
  );
}
